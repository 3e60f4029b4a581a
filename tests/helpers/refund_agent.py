"""An agent with a scripted model and marked tools, for running suites with cassettes and mocks."""

import heeler
from heeler.plugin import current_stand_in
from helpers.stand_ins import Model, marked

STEPS = [("get_order", {"order": 1042}), ("refund", {"order": 1042})]


class RefundAgent:
    """Looks an order up and refunds it. ``really_did`` lists the calls that were really made."""

    def __init__(self):
        self.prompt = "You refund orders."
        self.steps = list(STEPS)
        self.swallows_errors = False
        self.finish = lambda answer: answer
        self.really_did = []
        results = {"get_order": "59 USD", "refund": "refunded", "delete": "deleted"}
        self.tools = {name: marked(name, each, self.really_did) for name, each in results.items()}

    def __call__(self, message, session=None):
        try:
            return self.finish(self._loop([self.prompt, message]))
        except Exception:
            if not self.swallows_errors:
                raise
            return "Sorry, something went wrong."

    def _loop(self, messages):
        while "tool" in (reply := self._ask(messages)):
            messages += [reply, str(self.tools[reply["tool"]](**reply["arguments"]))]
        return reply["text"]

    def _ask(self, messages):
        model = Model(self._reply, tools=list(self.tools))
        with heeler.span("model", "llm") as step:
            step.set_usage(100, 10)
            if current_stand_in():
                reply = model.ask(*messages)
            else:
                reply = model.send({"messages": [{"content": each} for each in messages]}).content
            if isinstance(reply, int):
                raise ConnectionError(f"HTTP {reply}")
        return reply

    def _reply(self, body):
        self.really_did.append("model")
        done = len(body["messages"]) // 2 - 1
        if done < len(self.steps):
            return self.steps[done]
        return f"It is {body['messages'][-1]['content']}."


def refund_case(name="refund", checks=(), **fields):
    checks = checks or [heeler.UsedTools(["refund"]), heeler.ContainsAnswer(["refunded"])]
    asked = {} if "turns" in fields else {"input": "Refund order 1042"}
    return heeler.TestCase(name, checks, **asked | fields)
