"""Templates for the statements in a haystack and for the questions about them.

Needles and filler use the same templates, so that style does not identify a needle. No two topics
state the same property, so one statement for each topic and subject rules out contradictions.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Topic:
    """One property of a subject, with the templates that state it and ask for it.

    Attributes:
        text_format: "prose", "config", "table" or "log".
        statement: A template with `{subject}` and fields that `SyntheticNetwork` fills in.
        answer_field: The field of `statement` that answers the question.
        question: A question template with `{subject}`.
        paraphrase: The same question, sharing no keyword with `statement` except the subject.
        header: Text that precedes a block of these statements, such as a table header.
    """

    text_format: str
    statement: str
    answer_field: str
    question: str = ""
    paraphrase: str = ""
    header: str = ""


@dataclass(frozen=True)
class TwoHopTopic:
    """Two topics where the answer of `first` is the subject of `second`.

    The `question` template names only the subject of `first`.
    """

    first: Topic
    second: Topic
    question: str


SINGLE_HOP_TOPICS = (
    Topic(
        "prose",
        "Day-to-day responsibility for {subject} rests with {person}.",
        "person",
        "Who has day-to-day responsibility for {subject}?",
        "Who looks after {subject}?",
    ),
    Topic(
        "prose",
        "The warranty on {subject} expires on {date}.",
        "date",
        "When does the warranty on {subject} expire?",
        "Until when will the manufacturer repair {subject} for free?",
    ),
    Topic(
        "prose",
        "Under full load, {subject} draws {amount} watts.",
        "amount",
        "How many watts does {subject} draw under full load?",
        "What is the peak power consumption of {subject}?",
    ),
    Topic(
        "prose",
        "Procurement bought {subject} from {company} after a short tender.",
        "company",
        "From which company did procurement buy {subject}?",
        "Which supplier sold us {subject}?",
    ),
    Topic(
        "prose",
        "Every night the configuration of {subject} is archived to the server at {address}.",
        "address",
        "To which server is the configuration of {subject} archived?",
        "Where are backups of the settings on {subject} kept?",
    ),
    Topic(
        "config",
        "interface {port}\n description uplink to {subject}\n mtu {mtu}",
        "mtu",
        "What MTU is set on the uplink to {subject}?",
        "What is the largest packet size allowed on the link towards {subject}?",
    ),
    Topic(
        "config",
        " neighbor {address} description {subject}\n neighbor {address} remote-as {asn}",
        "asn",
        "What is the remote AS of the BGP neighbor {subject}?",
        "Which autonomous system does the peer {subject} belong to?",
        header="router bgp 64500",
    ),
    Topic(
        "config",
        "ip sla {amount}\n tag probe-{subject}\n frequency {interval}",
        "interval",
        "What is the frequency of the IP SLA probe for {subject}?",
    ),
    Topic(
        "config",
        "vlan {vlan}\n name transit-{subject}",
        "vlan",
        "Which VLAN is the transit VLAN for {subject}?",
    ),
    Topic(
        "table",
        "| {subject} | {model} | {version} |",
        "version",
        "Which firmware version does {subject} run?",
        "Which software release is installed on {subject}?",
        header="| Device | Model | Firmware |\n|---|---|---|",
    ),
    Topic(
        "table",
        "| {subject} | {address} | {other_address} |",
        "address",
        "What is the management address of {subject}?",
        header="| Device | Management address | Loopback |\n|---|---|---|",
    ),
    Topic(
        "table",
        "| {subject} | {address} | {port} |",
        "address",
        "What is the next hop of the default route on {subject}?",
        header="| Router | Default route next hop | Via |\n|---|---|---|",
    ),
    Topic(
        "table",
        "| {subject} | {serial} | {asset} |",
        "serial",
        "What is the serial number of {subject}?",
        header="| Device | Serial number | Asset tag |\n|---|---|---|",
    ),
    Topic(
        "log",
        "{time} {subject} %SEC-4-LOGIN_FAILED: login failed from {address}",
        "address",
        "From which address did a login to {subject} fail?",
        "Where did the rejected attempt to sign in to {subject} originate?",
    ),
    Topic(
        "log",
        "{time} {subject} %PM-4-ERR_DISABLE: bpduguard error, disabling {port}",
        "port",
        "Which port did bpduguard disable on {subject}?",
    ),
    Topic(
        "log",
        "{time} {subject} %SYS-5-RELOAD: reload requested by {user}",
        "user",
        "Who requested the reload of {subject}?",
        "Which account restarted {subject}?",
    ),
)

TWO_HOP_TOPICS = (
    TwoHopTopic(
        Topic("prose", "{subject} reaches the backbone over circuit {circuit}.", "circuit"),
        Topic(
            "table",
            "| {subject} | {company} | {speed} |",
            "company",
            header="| Circuit | Carrier | Speed |\n|---|---|---|",
        ),
        "Which carrier provides the circuit that connects {subject} to the backbone?",
    ),
    TwoHopTopic(
        Topic("log", "{time} {subject} %CHG-5-ROLLBACK: rolled back change {ticket}", "ticket"),
        Topic("prose", "Change {subject} was approved by {person}.", "person"),
        "Who approved the change that was rolled back on {subject}?",
    ),
    TwoHopTopic(
        Topic(
            "table",
            "| {subject} | {cabinet} |",
            "cabinet",
            header="| Device | Cabinet |\n|---|---|",
        ),
        Topic("prose", "The door of cabinet {subject} opens with code {code}.", "code"),
        "Which code opens the cabinet that holds {subject}?",
    ),
    TwoHopTopic(
        Topic("prose", "Guest traffic on {subject} is limited by the policy {policy}.", "policy"),
        Topic("config", "policy-map {subject}\n police rate {amount} kbps", "amount"),
        "To how many kbps is guest traffic on {subject} limited?",
    ),
)

# Each facility's name in statements and in questions. With the subject paraphrased as well, these
# questions share no keyword with their evidence.
FACILITIES = {
    "diesel generator": "fuel-burning backup power source",
    "air conditioner": "room cooling unit",
    "freight elevator": "goods lift",
    "CCTV system": "video surveillance equipment",
    "badge reader": "entry card scanner",
    "smoke detector": "fire alarm sensor",
    "rooftop dish": "satellite antenna",
    "sump pump": "machine that removes flood water",
    "paper shredder": "device that destroys documents",
    "photovoltaic array": "set of solar panels",
    "espresso maker": "coffee machine",
    "company van": "staff vehicle",
}
FACILITY_TOPICS = (
    Topic(
        "prose",
        "The {subject} is serviced by {company}.",
        "company",
        "Who maintains the {subject}?",
    ),
    Topic(
        "prose",
        "The {subject} was purchased for {amount} euros.",
        "amount",
        "How much did the {subject} cost?",
    ),
    Topic(
        "prose",
        "The {subject} was last inspected on {date}.",
        "date",
        "When was the most recent check of the {subject}?",
    ),
    Topic(
        "prose",
        "Report faults in the {subject} to {person}.",
        "person",
        "Who should be told if the {subject} breaks?",
    ),
)
