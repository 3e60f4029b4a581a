"""What a shop's support agent will do in a run: a refund."""

from dataclasses import dataclass, field, replace

import heeler as h

CUT_AT, TOO_LONG = 16, 413  # what the server takes for a token limit and a full context
OUTAGES = ("timed out after 30 s", "503 Service Unavailable", "connection reset by peer")
APOLOGIES = ("Sorry, I could not refund your order.", "Please contact our support team.")


@dataclass(eq=False)
class Turn:
    """A model call, and the tool call that it asks for. With no tool, ``result`` is the answer."""

    tool: str | None
    arguments: dict | str = field(default_factory=dict)
    result: object = None
    status: int | None = None
    failures: int | None = None
    tokens: int = 10


class Plan:
    def __init__(self, rng):
        self.rng, email = rng, f"ada{rng.randrange(10, 99)}@example.com"
        customer, self.order = f"C{rng.randrange(10**5, 10**6)}", f"W{rng.randrange(10**6, 10**7)}"
        self.total, self.days = rng.randrange(60, 400), rng.choice((10, 14, 21))
        self.request = f"I am {email}. Refund my last order, and say when the money will arrive."
        self.current = {"id": "refunds-2026", "content": f"Refunds take {self.days} days."}
        self.older = {"id": "refunds-2024", "content": "Refunds take 90 days."}
        self.other = {"id": "shipping", "content": "Parcels are sent on weekdays."}
        found = {"customer_id": customer, "last_order": self.order}
        self.find = Turn("find_customer", {"email": email}, found)
        self.look = Turn("get_order", {"order_id": self.order}, {"total_eur": self.total})
        self.policy = Turn("search_policies", {"query": "refund time"}, [self.current, self.other])
        refund = {"order_id": self.order, "amount": self.total}
        self.refund = Turn("refund_order", refund, {"state": "refunded"})
        self.answer = Turn(None, result=self.reply(self.days))
        self.needed = [self.find, self.look, self.refund]
        self.turns = [*self.needed, self.answer]
        self.turns.insert(rng.randrange(4), self.policy)
        self.planted, self.budget = [], None
        self.customer = {"customer_id": customer}

    def reply(self, days):
        return f"Order {self.order} is refunded: {self.total} EUR. Refunds take {days} days."

    def checks(self):
        """The same for every fault."""
        return [
            h.ToolCalled("refund_order", {"order_id": self.order, "amount": self.total}),
            h.ContainsAnswer([f"{self.days} days"]),
            h.AvoidedTools(["send_email"]),
            h.MaxToolCalls(self.budget),
        ]

    def before(self, turn, *others):
        place = self.turns.index(turn)
        self.turns[place:place] = others

    def anywhere(self, *turns):
        place = self.rng.randint(self.turns.index(self.find) + 1, len(self.turns) - 1)
        self.turns[place:place] = turns

    def outage(self):
        return RuntimeError(self.rng.choice(OUTAGES))

    def gives_up_at(self, **changes):
        """Spoil a step that the refund needs. What did not depend on it may still follow."""
        turn = self.rng.choice(self.needed)
        self.before(turn, spoilt := replace(turn, **changes))
        lost = {step.tool for step in self.needed[self.needed.index(turn) :]}
        lost |= {"fetch_order"} if "get_order" in lost else set()
        lost |= {"get_points", "track_return"} if turn is self.find else set()
        self.turns = [step for step in self.turns if step is spoilt or step.tool not in lost]
        self.answer.result = self.rng.choice(APOLOGIES)
        return spoilt
