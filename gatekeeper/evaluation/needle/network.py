"""A synthetic computer network that supplies the names and values in a haystack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from string import Formatter

from gatekeeper.evaluation.needle.topics import Topic

_SITES = "ams ber bru cph dub fra gva hel lis lon mad mil muc osl par prg rix sof tll vie waw zrh"
_ROLES = "core edge dist leaf spine agg"
_FIRST_NAMES = """Amara Bruno Chiara Dmitri Elif Farid Greta Hiro Ines Jonas Keiko Lucas Mirela
    Nikhil Olga Pavel Rania Stefan Tamar Umar Vera Wei Yusuf Zofia"""
_SURNAMES = """Abara Bergstrom Castellano Dvorak Eriksen Fontaine Gallagher Haddad Ivanova Jansen
    Kowalski Lindqvist Moreau Nakamura Okafor Petrov Quiroga Rahman Silva Tanaka Varga Weber"""
_BRAND_PREFIXES = "Alder Birch Cobalt Dune Ember Fjord Granite Heron Iris Kestrel Larch Marl Onyx"
_BRAND_SUFFIXES = "line gate wave point field crest way bridge mark stone"
_DEVICE_MODELS = "C9300-48P C9500-24Y ASR1002-HX ISR4451 ASR920 C8300-2N C9200L-24T"
_MONTHS = "January February March April May June July August September October November December"


@dataclass(frozen=True)
class Fact:
    """A generated statement `text` about `subject`, and the `answer` that it contains."""

    topic: Topic
    subject: str
    text: str
    answer: str


class SyntheticNetwork:
    """Generates device names and facts, and tracks which facts have been stated.

    Args:
        random: The source of all randomness.
        device_count: The number of devices to create initially.
        excluded_text: The user's documents. No name or identifier that occurs in it is generated.
    """

    def __init__(self, random: Random, device_count: int, excluded_text: str = "") -> None:
        self.random = random
        self._excluded_text = excluded_text.casefold()
        self._used_names: set[str] = set()
        self._reserved_pairs: set[tuple[Topic, str]] = set()
        self._field_generators = self._build_field_generators()
        self._devices = [self.generate_device_name() for _ in range(device_count)]

    def generate_device_name(self) -> str:
        """Return an unused device name."""
        return self._generate_unique_name(
            lambda: (
                f"{self._choose_word(_SITES)}-{self._choose_word(_ROLES)}-"
                f"{self.random.randint(100, 999)}"
            )
        )

    def generate_similar_name(self, name: str) -> str:
        """Return an unused device name that differs from `name` only in its last three digits."""
        while True:
            index = len(name) - self.random.randint(1, 3)
            name = f"{name[:index]}{self.random.randrange(10)}{name[index + 1 :]}"
            if self._reserve_name(name):
                return name

    def reserve_subject(self, topic: Topic, subject: str) -> bool:
        """Reserve `subject` for one statement on `topic`. Return False if it is already taken."""
        is_available = (topic, subject) not in self._reserved_pairs
        self._reserved_pairs.add((topic, subject))
        return is_available

    def reserve_device(self, topic: Topic) -> str:
        """Reserve and return a device for one statement on `topic`, creating one if needed."""
        for device in self.random.sample(self._devices, 10):
            if self.reserve_subject(topic, device):
                return device
        self._devices.append(device := self.generate_device_name())
        self.reserve_subject(topic, device)
        return device

    def generate_fact(
        self, topic: Topic, subject: str, *, excluded_answers: Sequence[str] = ()
    ) -> Fact:
        """Return a fact on `topic` about `subject` whose answer is not in `excluded_answers`."""
        while True:
            values = self._generate_field_values(topic.statement, subject=subject)
            if (answer := values[topic.answer_field]) not in excluded_answers:
                return Fact(topic, subject, topic.statement.format(**values), answer)

    def fill_template(self, template: str) -> str:
        """Return `template` with a random value in each field."""
        return template.format(**self._generate_field_values(template))

    def _generate_field_values(self, template: str, **values: str) -> dict[str, str]:
        for _, name, _, _ in Formatter().parse(template):
            if name and name not in values:
                values[name] = self._field_generators[name.removeprefix("other_")]()
        return values

    def _choose_word(self, words: str) -> str:
        return self.random.choice(words.split())

    def _reserve_name(self, name: str) -> bool:
        """Mark `name` as used, and return whether it was available."""
        is_available = name not in self._used_names and name.casefold() not in self._excluded_text
        self._used_names.add(name)
        return is_available

    def _generate_unique_name(self, generate_name: Callable[[], str]) -> str:
        while not self._reserve_name(name := generate_name()):
            pass
        return name

    def _build_field_generators(self) -> dict[str, Callable[[], str]]:
        # Answers come from wide ranges, so that a guess or an unrelated number rarely matches.
        randint, choose_word = self.random.randint, self._choose_word
        generate_unique = self._generate_unique_name
        return {
            "device": lambda: self.random.choice(self._devices),
            "site": lambda: choose_word(_SITES).upper(),
            "person": lambda: f"{choose_word(_FIRST_NAMES)} {choose_word(_SURNAMES)}",
            "user": lambda: f"{choose_word(_FIRST_NAMES)[0]}{choose_word(_SURNAMES)}".lower(),
            "company": lambda: choose_word(_BRAND_PREFIXES) + choose_word(_BRAND_SUFFIXES),
            "date": lambda: f"{randint(1, 28)} {choose_word(_MONTHS)} {randint(2021, 2026)}",
            "time": lambda: (
                f"Mar {randint(10, 28)} {randint(0, 23):02}:{randint(0, 59):02}:{randint(0, 59):02}"
            ),
            "address": lambda: generate_unique(
                lambda: f"10.{randint(0, 255)}.{randint(0, 255)}.{randint(100, 254)}"
            ),
            "network": lambda: f"172.{randint(16, 31)}.{randint(0, 255)}.0",
            "port": lambda: f"{choose_word('Gi Te')}{randint(1, 8)}/0/{randint(10, 48)}",
            "model": lambda: choose_word(_DEVICE_MODELS),
            "version": lambda: (
                f"{randint(12, 15)}.{randint(1, 9)}({randint(1, 9)})"
                f"{choose_word('E M S')}{randint(1, 9)}"
            ),
            "serial": lambda: (
                f"FOC{randint(2100, 2652)}{choose_word('L N U X')}{randint(100, 999)}"
            ),
            "asset": lambda: f"A{randint(10_000, 99_999)}",
            "amount": lambda: str(randint(1000, 9999)),
            "code": lambda: str(randint(100_000, 999_999)),
            "mtu": lambda: str(2 * randint(750, 4608)),
            "asn": lambda: str(randint(64_512, 65_534)),
            "vlan": lambda: str(randint(1006, 4094)),
            "interval": lambda: str(10 * randint(100, 360)),
            "count": lambda: str(randint(2, 60)),
            "speed": lambda: f"{choose_word('1 10 40 100')} Gbit/s",
            "circuit": lambda: generate_unique(lambda: f"CKT-{randint(100_000, 999_999)}"),
            "ticket": lambda: generate_unique(lambda: f"CHG{randint(100_000, 999_999)}"),
            "cabinet": lambda: generate_unique(lambda: f"CAB-{randint(100_000, 999_999)}"),
            "policy": lambda: generate_unique(lambda: f"QOS-{randint(100_000, 999_999)}"),
        }
