"""Choose the part of the prompt's evidence that is printed if no answer model is configured."""

import math

import numpy as np

from gatekeeper.prompting.span_search import Mask, SpanSearch

# A person reads the whole extract, so it has only spans whose density is near the best one's.
_MIN_DENSITY_RATIO = 0.16
# Outside the section of the best span, values are multiplied by this.
_OTHER_SECTION_RATIO = 0.25
# The entries of an FAQ are alternatives, not parts of one answer.
_OTHER_FAQ_ENTRY_RATIO = 0.15
_MAX_TOKENS = 450


def choose_extract(
    search: SpanSearch, shown: Mask, best_fact_index: int, *, is_exact_row: bool, is_list: bool
) -> Mask:
    """Return the sentences of `shown` that most probably are the answer.

    Args:
        search: The sentences and their probabilities.
        shown: The sentences in the prompt; at least one.
        best_fact_index: The sentence that the scorer ranks first.
        is_exact_row: Whether that sentence is a table row that clearly outranks the other rows.
        is_list: Whether they include list matches, to which no length limit applies.
    """
    extract = np.zeros_like(shown)
    if is_exact_row and not is_list and shown[best_fact_index]:
        search.add_span(range(best_fact_index, best_fact_index + 1), extract, math.inf)
        return extract & shown
    values = search.probabilities * shown
    best_index, best_density = search.find_densest_span(values)
    if not is_list:
        is_best_section = search.sections == search.sections[best_index]
        is_faq_entry = search.is_question[is_best_section.argmax()]
        if is_faq_entry:  # The scorer matches questions better than the span model does.
            is_best_section |= search.sections == search.sections[best_fact_index]
        ratio = _OTHER_FAQ_ENTRY_RATIO if is_faq_entry else _OTHER_SECTION_RATIO
        values = np.where(is_best_section, values, ratio * values)
    max_tokens = math.inf if is_list else _MAX_TOKENS
    search.add_best_spans(values, extract, max_tokens, _MIN_DENSITY_RATIO * best_density)
    for unit in search.find_incomplete_units(extract):
        extract[unit.start : unit.stop] = True
    extract &= shown
    return extract if extract.any() else shown
