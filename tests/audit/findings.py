from noworse.core.cases import SharedRules
from noworse.testgen.audit.suite import audit
from testkit.receipts import rules, signature


def found(*cases, shared=(), match=None, of=None, **options):
    """All findings but the count of unlabelled cases."""
    shared_rules = SharedRules(match or {}, rules(*shared))
    findings = audit(of or signature(), cases, shared_rules, **options)
    return [finding for finding in findings if finding.code != "unlabelled"]


def codes(*cases, **options):
    return sorted(finding.code for finding in found(*cases, **options))


def text(findings):
    return " ".join(f"{one.message} {one.expression} {one.fix}" for one in findings)
