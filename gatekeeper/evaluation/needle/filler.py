"""Generate filler: facts about other subjects, and routine text that answers no question."""

from gatekeeper.evaluation.needle.network import Fact, SyntheticNetwork
from gatekeeper.evaluation.needle.topics import (
    FACILITIES,
    FACILITY_TOPICS,
    SINGLE_HOP_TOPICS,
    TWO_HOP_TOPICS,
    Topic,
)

_ROUTINE_TEMPLATES = {
    "prose": (
        "Traffic between {device} and {other_device} grew by {count}% over the last quarter.",
        "{person} noticed that the labels on {device} no longer match the patch schedule.",
        "Drain {device} before any work on its line cards, and wait {count} minutes.",
        "The {site} site keeps {count} spare optics, which should be counted after each visit.",
        "An audit of {site} on {date} found {count} unused patch leads.",
        "If {device} stops answering, try the console before sending anyone to the site.",
        "Firmware upgrades at {site} are staged in the lab for {count} days first.",
        "A mismatch in MTU often shows up as an OSPF adjacency that never completes.",
        "The prefix {network}/24 is held back for the expansion of {site}.",
        "{company} has proposed a second fibre entrance at {site}, but no decision has been taken.",
        "Alerts from {device} were too noisy, so the polling threshold was raised by {count}%.",
        "Never work on {device} and {other_device} in the same maintenance window.",
        "Warranty claims need the serial number and a copy of the diagnostic output.",
        "Visitors to {site} sign in at reception and are escorted at all times.",
        "During the failover drill, {device} converged in {count} seconds.",
        "The diagram that {person} drew of {site} omits the out-of-band network.",
        "Every change needs a rollback plan and a second engineer on the call.",
        "Latency from {site} to {other_site} is about {count} ms outside the evening peak.",
    ),
    "log": (
        "{time} {device} %LINK-3-UPDOWN: Interface {port}, changed state to up",
        "{time} {device} %LINEPROTO-5-UPDOWN: Line protocol on {port}, changed state to down",
        "{time} {device} %BGP-5-ADJCHANGE: neighbor {address} Up",
        "{time} {device} %OSPF-5-ADJCHG: Nbr {address} on {port} from LOADING to FULL",
        "{time} {device} %NTP-6-PEERSYNC: synchronised to {address}",
        "{time} {device} %ENV-4-TEMP: inlet temperature is {count} C",
        "{time} {device} %SYS-5-CONFIG_I: Configured from console by {user}",
        "{time} {device} %SEC-6-IPACCESSLOGP: list 110 permitted tcp {address}, {count} packets",
    ),
    "config": (
        "interface {port}\n description desk row {count}\n switchport mode access\n"
        " switchport access vlan {count}\n spanning-tree portfast",
        "router ospf {count}\n passive-interface default\n network {network} 0.0.0.255 area 0",
        "ip access-list extended {site}-IN\n permit tcp {network} 0.0.0.255 any eq 443\n"
        " deny ip any any log",
        "ntp server {address} prefer\nntp server {other_address}",
        "ip prefix-list {site}-OUT seq {count} permit {network}/24",
        "line vty 0 4\n exec-timeout {count} 0\n transport input ssh",
        "ip dhcp pool {site}-USERS\n network {network} 255.255.255.0\n dns-server {address}",
        "snmp-server host {address} version 3 priv {user}",
    ),
    "routes": (
        "O    {network}/24 [110/{count}] via {address}, {port}",
        "B    {network}/24 [20/0] via {address}, {count}d",
        "S    {network}/24 [1/0] via {address}",
        "C    {network}/24 is directly connected, {port}",
    ),
}
_SEPARATORS = {"prose": " ", "config": "\n!\n"}
# The subject of a second hop is a value of the first hop's answer field, not a device.
_SUBJECT_FIELDS = {topic.second: topic.first.answer_field for topic in TWO_HOP_TOPICS}


class FillerGenerator:
    """Generates text about `network` that never repeats or contradicts a needle."""

    def __init__(self, network: SyntheticNetwork) -> None:
        self._network = network
        self._random = network.random
        self._pending_second_hops: list[Fact] = []

    def generate_block(self, statement_count: int) -> str:
        """Return a paragraph, table, listing or log excerpt with `statement_count` statements."""
        network, random = self._network, self._random
        neighbor_count = statement_count - 1
        if self._pending_second_hops and random.random() < 0.2:
            fact = self._pending_second_hops.pop(random.randrange(len(self._pending_second_hops)))
            return self.build_fact_block(fact, neighbor_count)
        draw = random.random()
        if draw < 0.08:
            routes = [self._generate_routine_text("routes") for _ in range(statement_count)]
            return "\n".join([network.fill_template("{device}# show ip route"), *routes])
        if draw < 0.3:
            text_format = random.choice(("prose", "prose", "config", "log"))
            statements = [self._generate_routine_text(text_format) for _ in range(statement_count)]
            return _join_statements(text_format, "", statements)
        if draw < 0.33:
            topic, facility = random.choice(FACILITY_TOPICS), random.choice(list(FACILITIES))
            if network.reserve_subject(topic, facility):
                return self.build_fact_block(network.generate_fact(topic, facility), neighbor_count)
        if draw < 0.45:
            # The filler includes both hops too, or every second-hop statement would be a needle.
            two_hop = random.choice(TWO_HOP_TOPICS)
            fact = self._generate_fact(two_hop.first)
            self._pending_second_hops.append(network.generate_fact(two_hop.second, fact.answer))
        else:
            fact = self._generate_fact(random.choice(SINGLE_HOP_TOPICS))
        return self.build_fact_block(fact, neighbor_count)

    def build_fact_block(self, fact: Fact, neighbor_count: int) -> str:
        """Return `fact` at a random position among `neighbor_count` statements of its format."""
        statements = [self._generate_neighbor(fact.topic) for _ in range(neighbor_count)]
        statements.insert(self._random.randint(0, neighbor_count), fact.text)
        return _join_statements(fact.topic.text_format, fact.topic.header, statements)

    def _generate_neighbor(self, topic: Topic) -> str:
        if topic.header:
            return self._generate_fact(topic).text
        if self._random.random() < 0.6:
            return self._generate_routine_text(topic.text_format)
        compatible_topics = [
            other
            for other in SINGLE_HOP_TOPICS
            if other.text_format == topic.text_format and not other.header
        ]
        return self._generate_fact(self._random.choice(compatible_topics)).text

    def _generate_fact(self, topic: Topic) -> Fact:
        network = self._network
        if field := _SUBJECT_FIELDS.get(topic):
            return network.generate_fact(topic, network.fill_template(f"{{{field}}}"))
        return network.generate_fact(topic, network.reserve_device(topic))

    def _generate_routine_text(self, text_format: str) -> str:
        return self._network.fill_template(self._random.choice(_ROUTINE_TEMPLATES[text_format]))


def _join_statements(text_format: str, header: str, statements: list[str]) -> str:
    # Log lines start with a timestamp, so sorting makes them chronological.
    ordered = sorted(statements) if text_format == "log" else dict.fromkeys(statements)
    body = _SEPARATORS.get(text_format, "\n").join(ordered)
    return f"{header}\n{body}" if header else body
