import ipaddress
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.core.errors import InputError
from noworse.redaction.redactor import Redactor

# Joined here, so that no scanner takes this file for a leak.
KEY = "sk-" + "proj-" + "a1B2" * 8
SAMPLES = [
    ("", "jane.o'neil+x@mail.acme.co.uk"),
    ("", "josé@correo.es"),
    ("", "+1 (415) 867-5309"),
    ("", "415.867.5309"),
    ("", "(415) 555-0101"),
    ("", "+49 30 1234567"),
    ("", "+442079460958"),
    ("", "020 7946 0958"),
    ("", "06 12 34 56 78"),
    ("call me at ", "4158675309"),
    ("", "4111 1111 1111 1111"),
    ("", "5500-0000-0000-0004"),
    ("", "378282246310005"),
    ("card no. ", "1234 5678 9012 3456"),
    ("CVV: ", "737"),
    ("", "DE89 3704 0044 0532 0130 00"),
    ("", "GB29NWBK60161331926819"),
    ("account number is ", "12345678"),
    ("sort code ", "12-34-56"),
    ("", "123-45-6789"),
    ("", "AB 12 34 56 C"),
    ("", "12345678Z"),
    ("", "123.456.789-09"),
    ("passport # ", "X1234567"),
    ("", "203.0.113.7"),
    ("", "2001:db8::ff00:42:8329"),
    ("", KEY),
    ("", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("", "ghp_" + "a1" * 18),
    ("", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJlLXg"),
    ("Bearer ", "9f8e7d6c5b4a3210"),
    ("DB_PASSWORD=", "hunter"),
    ("my password is ", "hunter2!"),
    ("-----BEGIN RSA " + "PRIVATE KEY-----\n", "MIIEow+IBAAKCAQEA\nx7Zq0aa=="),
]


def redact(value):
    return Redactor().redact(value)


@pytest.mark.parametrize(("label", "value"), SAMPLES)
def test_a_value_is_replaced_and_the_text_around_it_stays(label, value):
    redacted = redact(f"Hi, {label}{value}, thanks.")
    assert value not in redacted
    assert redacted.startswith(f"Hi, {label}")
    assert redacted.endswith(", thanks.")


@pytest.mark.parametrize(
    "text",
    [
        "Total 1,234.56 EUR, +12.50 tip, ratio 0.4111111111111111",
        "On 2024-01-15 12:30, 01.02.2024 12:00 and 01/02/2024 10 items",
        "Order A17-2024-000123 at 1700000000000, invoice 4111111111111112",
        "v1.2.3, ISBN 978-3-16-148410-0, 550e8400-e29b-41d4-a716-446655440000",
        "std::vector, a[1::2], 12:30:45, @handle, risk-assessment-report-2024",
        "My password is not working and my account 2024-01-15 statement is late",
    ],
)
def test_amounts_dates_and_ordinary_codes_are_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize("value", [v for _, v in SAMPLES if re.fullmatch(r"[\d ()+.-]{13,}", v)])
def test_a_number_keeps_its_length_and_punctuation(value):
    assert re.sub(r"\d", "0", redact(f"card {value}")) == "card " + re.sub(r"\d", "0", value)


def test_stand_ins_pass_the_checks_that_an_app_would_make():
    card, iban, address = redact(["4111111111111111", "DE89370400440532013000", "10.1.2.3"])
    doubled = "".join(str(int(d) * (2 - i % 2)) for i, d in enumerate(card))
    assert sum(map(int, doubled)) % 10 == 0
    assert int(f"{iban[4:]}1314{iban[2:4]}") % 97 == 1
    assert ipaddress.ip_address(address) in ipaddress.ip_network("198.18.0.0/15")


def test_one_value_has_one_stand_in_however_it_is_spelt():
    a, b, other = redact(["+1 (415) 867-5309", "415-867-5309", "415-867-5310"])
    assert (a, b, other) == ("+1 (202) 555-0101", "202-555-0101", "202-555-0102")


def test_a_value_known_from_a_label_or_a_field_is_replaced_where_it_stands_bare():
    case = {"text": "It is 4158675309, or 87654321", "phoneNumber": 4158675309, "n": 87654321}
    assert redact(case | {"note": "account 87654321", "account": "savings"}) == {
        "text": "It is 2025550101, or 90000001",
        "phoneNumber": 2025550101,
        "n": 90000001,
        "note": "account 90000001",
        "account": "savings",
    }


def test_keys_and_json_inside_text_are_redacted_and_the_json_stays_valid():
    redacted = redact({"jo@acme.com": json.dumps({"a": "hi\njo@acme.com", "password": 'x"y'})})
    inner = json.loads(redacted["person1@redacted.example"])
    assert inner == {"a": "hi\nperson1@redacted.example", "password": "xx1"}


def test_a_password_in_a_url_is_removed():
    assert "s3cret" not in redact("postgres://bob:s3cret@localhost/db")


def test_names_are_replaced_word_by_word_through_a_spacy_pipeline(tmp_path):
    spacy = pytest.importorskip("spacy")
    pipeline = spacy.blank("en")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "Maria Lopez"}])
    pipeline.to_disk(tmp_path)
    case = {"text": "Ms Lopez, that is Maria Lopez, and Kim", "first_name": "Kim"}
    assert Redactor(names=str(tmp_path)).redact(case) == {
        "text": "Ms Alfa, that is Bravo Alfa, and Charlie",
        "first_name": "Charlie",
    }


def test_a_name_detector_that_is_not_installed_is_an_error_and_no_silent_gap():
    with pytest.raises(InputError, match="spacy download xx_missing"):
        Redactor(names="xx_missing")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(SAMPLES[:-1]), min_size=1, max_size=4),
    st.text('0123456789 .-+@:()aZé\n{"', max_size=30),
)
def test_no_sample_survives_among_other_samples_and_noise(samples, noise):
    redacted = redact(" ; ".join([noise, *(label + value for label, value in samples), noise]))
    assert not any(
        value in redacted for _, value in samples if value not in noise and "555" not in value
    )
