"""Tests for relating a label to its value, within a text and across chunks and chat turns."""

import base64
import json
import tomllib
from pathlib import Path
from random import Random

import pytest

from gatekeeper import Document, Settings
from gatekeeper.chunking.chunker import chunk_document
from gatekeeper.chunking.masking import mask_chunk
from gatekeeper.followups import standalone
from gatekeeper.readers.files import chunk_file
from gatekeeper.text.masking import MASK, Masker

SECRET = "Qz83nWr5Tb"
SYNTAXES = tomllib.loads(
    (Path(__file__).parents[2] / "scripts" / "masking_syntaxes.toml").read_text(encoding="utf-8")
)


def render_masked_chunks(chunks):
    masked_chunks = [mask_chunk(chunk).chunk for chunk in chunks]
    leads = [sentence.lead for chunk in masked_chunks for sentence in chunk.sentences]
    return "\n".join([*leads, *(chunk.text for chunk in masked_chunks)])


@pytest.mark.parametrize("syntax", SYNTAXES["development"])
@pytest.mark.parametrize("secret", [SECRET, "password123"])
def test_mask_text_labelled_value_is_masked(syntax, secret):
    masked_text = Masker().mask_text(syntax.replace("§", secret))
    assert masked_text.rstrip(".") == syntax.replace("§", MASK).rstrip(".")


@pytest.mark.parametrize("secret", ["Tr0ub4dor-x9", "Summer2024-x7", "K9v2mq_ip4"])
def test_mask_text_value_ending_like_a_standard_is_masked(secret):
    assert Masker().mask_text(f"The password is {secret}.") == f"The password is {MASK}."


@pytest.mark.parametrize(
    "syntax", ["The password is §.", "login --password § --verbose", 'password = "§"', "PIN: §"]
)
def test_mask_text_plain_word_is_masked(syntax):
    assert Masker().mask_text(syntax.replace("§", "walrus")) == syntax.replace("§", MASK)


@pytest.mark.parametrize(
    "text",
    [
        "self.token = token",
        "self.password = value",
        "def verify(self):\n    pass\n\n@abstractmethod\ndef close(self):",
        "account = Account(name=row[0], password=row[1])",
        "password = password[:-1]",
        'user_pass = "%s:%s" % pair',
        "from security import OAuth2PasswordFlow as Flow",
        'connect("localhost", "inventory")',
        "login(user, password)",
        "password: !Ref DatabaseSetting",
        "OLDPWD=/home/ops",
        "Q: Who changed the password?\nA: Nobody. The host is build07.",
        "current_token = scanner.advance()",
        "session = Login(user=user, password=password)",
        "connect(password=args.pw, secret=shared)",
        'api_key = settings["api_key"]',
        "const password = input;",
        "def sign_in(user: str, password: str, token: Optional[str] = None):",
        "password: SecretStr | None = None",
        "Set max_token=256 to shorten replies.",
        'eos_token = "</s>"',
        'PASSWORD_FIELD = "password"',
        "password_min_length = 12",
        'fields = ["user", "password", "email"]',
        "The secret Gemini7 project began in May.",
        "The password is incorrect.",
        "Failed password for invalid user test123 from 10.0.0.1",
        "--- PASS: TestParse2 (0.01s)",
        "fastcgi_pass localhost:9000;",
        "TOKEN=`curl -s example.org`",
        "Pass the --password option to sign in.",
        "docker run -p 8080:80 -u 1000:1000 image",
        "| Password | Required |\n| Host | example |",
        "-----BEGIN CERTIFICATE-----\n" + "MadeUp00" * 8 + "\n-----END CERTIFICATE-----",
    ],
)
def test_mask_text_code_and_prose_are_unchanged(text):
    assert Masker().mask_text(text) == text


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "Accounts,,Internal\nhost,user,password", "db,root,§"),
        ("a.csv", "host,,Password (test)", "db,root,§"),
        ("a.txt", "host,user,password", "db,root,§"),
        ("a.txt", "host\tuser\tpassword", "db\troot\t§"),
        ("a.txt", "host   user   password", "db     root   §"),
    ],
)
def test_mask_chunk_long_table_column_is_masked(tmp_path, name, header, row):
    rows = [row.replace("§", f"walrus{index}") for index in range(40)]
    (path := tmp_path / name).write_text("\n".join([header, *rows]))
    text = render_masked_chunks(chunk_file(path, Settings(chunk_tokens=50), []))
    assert "walrus" not in text
    assert "root" in text


@pytest.mark.parametrize(
    "template", ["We rotated the password. It is now §.", "Password\n§", "name: password\nvalue: §"]
)
def test_mask_chunk_label_in_previous_chunk_is_masked(template):
    for word_count in range(30, 55):
        text = f"{'word ' * word_count}end.\n{template.replace('§', 'walrus42')}"
        assert "walrus" not in render_masked_chunks(chunk_document(Document("a", text), 50))


@pytest.mark.parametrize("seed", range(10))
def test_mask_chunk_escaped_private_key_leaves_no_fragment(seed):
    body = base64.b64encode(Random(seed).randbytes(1190 + seed)).decode()
    lines = [body[start : start + 64] for start in range(0, len(body), 64)]
    key = "\n".join(["-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----\n"])
    text = render_masked_chunks(chunk_document(Document("a", json.dumps({"pem": key})), 50))
    assert not [start for start in range(len(body) - 8) if body[start : start + 8] in text]


@pytest.mark.parametrize(
    ("turns", "question"),
    [
        ([f"Is password={SECRET} valid for the login?", "No."], "Why does it fail?"),
        ([f"Is password={SECRET} valid?", f"{SECRET} has expired."], "Why?"),
        (["Which password does edge-7 use?", f"{SECRET} [1]"], "When does it expire?"),
        (["Is edge-7 in use?", "Yes."], f"What about token={SECRET}?"),
        ([f"My password is {SECRET}.", "Noted."], f"Which hosts accept {SECRET}?"),
    ],
)
def test_standalone_credential_is_not_carried_into_query(turns, question):
    history = [{"role": "user", "content": turns[0]}, {"role": "assistant", "content": turns[1]}]
    assert SECRET not in standalone(question, history)


def test_mask_messages_value_in_reply_and_its_repetition_are_masked():
    texts = ["What is the password?", "walrus42", "Thanks.", "Try walrus42 again."]
    messages = Masker().mask_messages({"role": "user", "content": text} for text in texts)
    assert [message["content"] for message in messages] == [
        text.replace("walrus42", MASK) for text in texts
    ]
