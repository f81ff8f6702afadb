"""BAML classes that stand for tools, and replies that choose one."""

CLASSES = """
class RequestApproval {
  tool "request_approval"
  order_id string
}
class IssueRefund {
  tool "issue_refund"
  order_id string
  amount_cents int
}
class Step {
  thought string
  action RequestApproval | IssueRefund
}
"""
ASK = {"tool": "request_approval", "order_id": "A17"}
PAY = {"tool": "issue_refund", "order_id": "A17", "amount_cents": 1250}
UNION = "RequestApproval | IssueRefund"
