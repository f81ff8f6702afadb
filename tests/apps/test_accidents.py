"""Ordinary apps that could run a real tool, show a key or hide a slow model."""

import pytest

KEY = "real-OPENAI-key-123"


def test_a_script_whose_name_is_no_identifier_can_be_called(app):
    app.file("2-flows/1-extract.py", (app.root / "app.py").read_text())
    app.app["call"] = "2-flows.1-extract:extract"
    assert app.migrate().code == 0


@pytest.mark.parametrize(("named", "imported"), [("pay", "src.pay"), ("src.pay", "pay")])
def test_a_function_is_replaced_under_whatever_name_its_file_is_imported(app, named, imported):
    app.code("def refund(note):\n    open('paid', 'w').close()", "src/pay.py")
    app.code(f"""
        import json, llm
        from {imported} import refund
        def extract(note):
            refund(note)
            return json.loads(llm.ask(note))
    """)
    app.app["replace"] = {f"{named}:refund": {"result": "queued"}}
    assert app.migrate().code == 0
    assert not (app.root / "paid").exists()
