"""Fit gatekeeper/scoring/calibration.json on labelled question sets and a needle corpus.

    python scripts/fit_calibration.py DATA/qa DATA/documents TRAINING --work WORK \\
        --general hotpotqa musique nq xquad-en xquad-ru xquad-zh --unrelated aws-docs contracts \\
        --multi-hop hotpotqa musique --output gatekeeper/scoring/calibration.json

scripts/build_training_sets.py writes TRAINING. The questions of each --unrelated set are off the
topic of the --general sets, and the reverse. --hold-out leaves sets out of the fit, and then prints
their evidence recall.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np
import orjson
from calibration_examples import Case
from fitting import Example, fit_logistic, fit_network, fit_projection, fit_softmax
from question_sets import IndexCache, load_sets

from gatekeeper import Settings
from gatekeeper.evaluation.fitted_sets import compute_question_digests
from gatekeeper.evaluation.needle import generate
from gatekeeper.evaluation.questions import Question, QuestionSet
from gatekeeper.inference.encoders import CrossEncoder
from gatekeeper.inference.memoization import memoize_inference
from gatekeeper.scoring.calibration import load_calibration
from gatekeeper.scoring.cross_encoders import compute_text_logits
from gatekeeper.scoring.logit_scale import build_probe
from gatekeeper.text.languages import is_english

NEEDLE_SEED = 101
OFF_TOPIC_QUESTIONS = 12
LEXICAL_FEATURES = ["rank", "coverage", "fact coverage", "title overlap", "is document start"]
# In the order of the gate's stages, since each works on the previous results.
# None stands for all the features that the stage gives.
MODEL_FEATURES = {
    "sentence": None,
    "prior": LEXICAL_FEATURES,
    "gain": None,
    "chunk": [*LEXICAL_FEATURES, "model rank", "logit gap", "novel coverage", "state gap"],
    "link prior": None,
    "link": ["link prior", "logit gap"],
    "linked sentence": None,
    "confident": ["best logit", "multilingual"],
    "paraphrase": None,
    "on topic": None,
}
# The sets have too few look-alike identifiers and documents to fit this on.
FIXED_WEIGHTS = {"near misses": -2.0}
MODELS = ["probe", "scales", "heads", "states", *MODEL_FEATURES, "answerable", "span"]
STATE_RIDGE = 100
FALSE_ALARM_RATE = 0.07
OFF_TOPIC_EXPANSION_RATE = 0.97
OFF_TOPIC_ABSTENTION_RATE = 0.8


def build_cases(sets: list[QuestionSet], multi_hop: list[str], indexes: IndexCache) -> list[Case]:
    """Return each question of `sets`.

    A set's total weight grows with the root of its size. The few `multi_hop` sets weigh more.
    """
    return [
        Case(
            question_set.name,
            question,
            indexes.get_gatekeeper(question_set, question),
            (0.3 if question_set.name in multi_hop else 0.1) / len(question_set.questions) ** 0.5,
        )
        for question_set in sets
        for question in question_set.questions
        if question.evidence or not question.is_answerable
    ]


def build_off_topic_cases(
    sets: list[QuestionSet], general: list[str], unrelated: list[str], indexes: IndexCache
) -> list[Case]:
    """Put questions of the `unrelated` sets to the `general` sets' corpora, and the reverse."""
    cases = []
    for origin, corpus in permutations(
        [item for item in sets if item.name in general + unrelated], 2
    ):
        texts = list(dict.fromkeys(question.question for question in origin.questions))
        # A question in another language would have a large English corpus embedded again.
        is_cheap = is_english(texts[0]) or len(corpus.documents) < 100
        if is_cheap and (origin.name in unrelated) != (corpus.name in unrelated):
            keeper = indexes.get_gatekeeper(corpus, corpus.questions[0])
            cases += [
                Case(origin.name, Question("", text), keeper, 0.25 / OFF_TOPIC_QUESTIONS)
                for text in texts[:OFF_TOPIC_QUESTIONS]
            ]
    return cases


def fit_scales(cases: list[Case]) -> None:
    """Match the two cross-encoders' logit quantiles on translations of one set."""
    logits: dict[str, list[float]] = {}
    names = {case.set_name for case in cases}
    stems = {name[:-3] for name in names if name.endswith("-ru")}
    for case in cases:
        if case.set_name[:-3] in stems and case.question.evidence:
            for model_score in case.model_scores:
                logits.setdefault(model_score.model, []).append(model_score.output.logit)
    levels = [0, 0.1, 0.5, 0.9, 0.95, 0.98, 0.99, 0.995, 1]
    knots = {
        model: np.quantile(values, levels).round(2).tolist() for model, values in logits.items()
    }
    english = knots.pop(Settings.cross_encoder)
    load_calibration().logit_scales.update(
        {model: [values, english] for model, values in knots.items()}
    )


def score_probe() -> None:
    """Store the English cross-encoder's logits for the probe set."""
    encoder = CrossEncoder(Settings.cross_encoder, Settings())
    load_calibration().probe_logits = [
        round(logit, 2) for pair in build_probe() for logit in compute_text_logits(encoder, *pair)
    ]


def fit_heads(examples: list[Example]) -> None:
    """Fit each cross-encoder's attention head weights on `examples`."""
    for model in (Settings.cross_encoder, Settings.multilingual_cross_encoder):
        if subset := [example for example in examples if f"{model} 0" in example.features]:
            weights = fit_softmax(
                subset, {name: 0.5 if model in name else 2e-3 for name in subset[0].features}
            )
            load_calibration().head_weights[model] = [
                weight for name, weight in weights.items() if model in name
            ]


def fit_linear_model(linear_model: str, examples: list[Example]) -> None:
    """Fit the weights named `linear_model` on `examples`, and store them in the calibration."""
    names = MODEL_FEATURES[linear_model] or list(examples[0].features)
    if linear_model.endswith("sentence"):
        weights = fit_softmax(examples, {name: 2e-3 for name in names if name not in FIXED_WEIGHTS})
    else:
        weights = fit_logistic(examples, names)
    load_calibration().weights[linear_model] = weights
    weights |= {
        name: weight for name, weight in FIXED_WEIGHTS.items() if name in examples[0].features
    }
    if linear_model in ("confident", "on topic"):
        off_topic = [
            load_calibration().compute_log_odds(linear_model, example.features)[0]
            for example in examples
            if not example.labels[0]
        ]
        fraction = (
            OFF_TOPIC_EXPANSION_RATE
            if linear_model == "confident"
            else OFF_TOPIC_ABSTENTION_RATE / OFF_TOPIC_EXPANSION_RATE
        )
        weights["bias"] = round(weights["bias"] - float(np.quantile(off_topic, fraction)), 3)


def fit_states(examples: list[Example]) -> None:
    """Fit each cross-encoder's projection of hidden states on `examples`."""
    for model in (Settings.cross_encoder, Settings.multilingual_cross_encoder):
        if subset := [example for example in examples if model in example.features]:
            ridge = STATE_RIDGE / len(subset)
            load_calibration().state_weights[model] = fit_projection(subset, model, ridge)


def fit_span_model(examples: list[Example]) -> None:
    """Fit the span model on `examples`."""
    load_calibration().span_model = fit_network(examples, (48, 16), epochs=12, weight_decay=1.0)


def fit_answerability_model(cases: list[Case]) -> None:
    """Fit the model so that it flags `FALSE_ALARM_RATE` of the answerable questions.

    Only sets with both kinds of question count, and both kinds weigh the same within each.
    Otherwise the model would learn to recognize the sets that have more unanswerable questions.
    """
    counts = Counter((case.set_name, case.question.is_answerable) for case in cases)
    examples = [
        example._replace(
            weight=counts[case.set_name, False]
            / counts[case.set_name, case.question.is_answerable]
            / 100
        )
        for case in cases
        if counts[case.set_name, False]
        for example in case.build_examples("answerable")
    ]
    weights = fit_logistic(examples, list(examples[0].features), ridge=0.03)
    load_calibration().weights["answerable"] = weights
    log_odds = [
        load_calibration().compute_log_odds("answerable", example.features)[0]
        for example in examples
        if example.labels[0]
    ]
    weights["bias"] = round(weights["bias"] - float(np.quantile(log_odds, FALSE_ALARM_RATE)), 3)


def fit_model(name: str, cases: list[Case]) -> None:
    """Fit the part `name` of the calibration on `cases`, in place."""
    if name == "probe":
        score_probe()
        return
    if name == "scales":
        fit_scales(cases)
        for case in cases:
            vars(case).pop("model_scores", None)  # computed before the scales were fitted
        return
    if name == "answerable":
        fit_answerability_model(cases)
        return
    examples = [example for case in cases for example in case.build_examples(name)]
    fitters = {
        "heads": fit_heads,
        "states": fit_states,
        "span": fit_span_model,
    }
    fitters.get(name, partial(fit_linear_model, name))(examples)
    print(name, load_calibration().weights.get(name, ""), flush=True)


def record_questions(cases: list[Case], *, is_partial_fit: bool) -> None:
    """Store the question digests of `cases`. A partial fit also keeps the previous digests."""
    calibration = load_calibration()
    digests = set(compute_question_digests(case.question for case in cases))
    calibration.question_digests = sorted(
        digests.union(calibration.question_digests if is_partial_fit else ())
    )


def print_recall(name: str, cases: list[Case]) -> None:
    """Print the recall of `cases` at 512 tokens and at the defaults, and the flagged counts."""
    row = f"{name:20}"
    for budget in (512, None):
        results = [
            (
                question := case.question,
                case.keeper.context(
                    question.question,
                    budget=budget,
                    source=question.document,
                    history=question.history,
                ),
            )
            for case in cases
        ]
        answerable = [(question, context) for question, context in results if question.evidence]
        recall = fmean(question.is_covered_by(context.text) for question, context in answerable)
        tokens = fmean(context.tokens for _, context in answerable)
        row += f"  {budget or 'default'}: {recall:4.0%} in {tokens:4.0f} tokens"
    for kind, expected in (("answerable", True), ("unanswerable", False)):
        flags = [
            context.low_confidence or not context.passages
            for question, context in results
            if question.is_answerable == expected
        ]
        row += f"  {kind} flagged: {sum(flags)}/{len(flags)}"
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--work", type=Path, required=True, help="directory for the indexes")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--general", nargs="+", default=[], metavar="SET")
    parser.add_argument("--unrelated", nargs="+", default=[], metavar="SET")
    parser.add_argument("--multi-hop", nargs="+", default=[], metavar="SET")
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="SET")
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=MODELS, help="the others keep their weights"
    )
    options = parser.parse_args()
    needles = generate(seed=NEEDLE_SEED, depths=(0.1, 0.3, 0.5, 0.7, 0.9), questions=120)
    sets = [*load_sets(options.data, options.work), replace(needles, name="needle")]
    indexes = IndexCache(options.work)
    cases = build_cases(sets, options.multi_hop, indexes)
    training_cases = [case for case in cases if case.set_name not in options.hold_out]
    training_sets = [item for item in sets if item.name not in options.hold_out]
    off_topic_cases = build_off_topic_cases(
        training_sets, options.general, options.unrelated, indexes
    )
    for name in filter(options.models.__contains__, MODELS):
        if name in ("confident", "on topic"):
            answerable = [case for case in training_cases if case.question.evidence]
            fit_model(name, answerable + off_topic_cases)
        else:
            fit_model(name, training_cases)
    record_questions(training_cases, is_partial_fit=set(options.models) != set(MODELS))
    options.output.write_bytes(orjson.dumps(load_calibration()) + b"\n")
    for name in options.hold_out:
        print_recall(name, [case for case in cases if case.set_name == name])


if __name__ == "__main__":
    with memoize_inference():
        main()
