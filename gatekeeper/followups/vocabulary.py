"""Patterns for the English, Russian and Chinese word classes that the follow-up rules use."""

import re


def build_word_pattern(words: str, chinese_words: str = "") -> str:
    """Return a case-insensitive regular expression that matches any of the given alternatives.

    Args:
        words: Whitespace-separated patterns that must match whole words.
        chinese_words: Whitespace-separated patterns that need no word boundaries.
    """
    chinese_pattern = "".join(f"|{word}" for word in chinese_words.split())
    return rf"(?i:(?<![\w-])(?:{'|'.join(words.split())})(?![\w-]){chinese_pattern})"


HAN_CHARACTER = re.compile("[\u3400-\u9fff]")
WORD = re.compile(r"\w+(?:[-./:]\w+|\(\w+\))*")
_AUXILIARIES = "is are was were do does did has have had can could will would should must may"
_PREPOSITIONS = """of in on at to for from by with about since after before under during until
    в во на у для с со по из о об от до за к при после"""
QUESTION_WORDS = build_word_pattern(
    r"what which who whom whose when where why how что кто где когда почему зачем сколько куда "
    r"откуда кем кому как(?:ой|ая|ое|ие|ого|ом|ую|их|ов[аоы]?)?",
    "为什么 什么时候 什么 哪[里儿个台些种家位年款]? 谁 多[少久长大] 怎么样? 如何 何时 几 吗",
)
FUNCTION_WORD = re.compile(
    QUESTION_WORDS
    + "|"
    + build_word_pattern(
        f"""{_AUXILIARIES} {_PREPOSITIONS} a an the and or but so then if not no yes be been it its
        they them their he him his she her this that these those there i me my we our you your s t
        long many much often old far more else also too any all both only exactly really please
        tell explain elaborate show list give according based however ok okay thanks thank great
        happens? happened see know got sorry hi hello
        а и или но ли же не да нет он[аои]? его е[её] их это\\w? я мы мне нам долго часто можно
        нужно ещ[её] подробнее расскажи(?:те)? согласно спасибо есть был[аои]?
        будет делать""",
        "请问 可以 是否 能否 需要 应该 还有 谢谢 根据 详细 说说 位于 "
        "[的是在了和与有呢那它他她这我你]",
    )
)
AUXILIARY_VERB = re.compile(build_word_pattern(_AUXILIARIES))
PREPOSITION = re.compile(rf"{build_word_pattern(_PREPOSITIONS)} ")
# Attributes of an entity, such as its price. They are never the subject of a question.
ATTRIBUTE_NOUN = re.compile(
    build_word_pattern(
        r"""prices? costs? fees? firmware versions? address(?:es)? ip mtu serial numbers? location
        status owner size ports? memory power name date deadline duration length model uptime
        (?:цен|прошивк|верси|адрес|серийн|номер|статус|владел|размер|порт|памят|срок|модел)\w{0,3}
        стоимост[ьи] стоит находится""",
        "价格 费用 固件 版本 地址 序列号 位置 状态 端口 内存 型号 期限 钱",
    )
)
# Generic nouns that can refer to an earlier subject, as in "that device".
CATEGORY_NOUN = build_word_pattern(
    r"""ones? devices? routers? switch(?:es)? servers? hosts? versions? releases? compan(?:y|ies)
    (?:устройств|роутер|маршрутизатор|коммутатор|сервер|верси|компани)\w*""",
    "设备 路由器 交换机 服务器 版本 公司",
)
PRONOUN = re.compile(
    r"(?!IT\b)"
    + build_word_pattern(
        "its? they them their he him his she her он[аои]? н?его н?е[её] н?их н?ему н?ей н[её]м ним",
        "(?<![其吉])[它他她]们? (?<![尤极与])其(?![他它中实次余])",
    )
    + r"|(?i:\b(?:that|this|это)(?=\W*\Z| (?:mean|cost|include|apply|happen|значит|стоит)\b))"
)
# A name that consists of a label and a number, such as "VLAN 10", or a version such as "7.2".
NUMBERED_NAME = re.compile(
    r"(?i:(?:firmware|release|version|vlan|port|fan|section|clause|верси\w|прошивк\w) )"
    r"\d+(?:\.\d+)*(?![\w(]|[./:]\w)|(?<![\w.:/-])\d+\.\d+(?![\w(]|\.\d)"
)
# Acronyms and months are capitalized like names, but are rarely the subject.
NON_SUBJECT_NAME = re.compile(r"[A-Z]{2,5}s?|IPv\d|Jan|Feb|Mar|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec")
