"""Good runs of four simulated agents, which vary as real ones do.

Wording, ids and dates differ in every run. Some tools are optional, independent calls come in any
order or together, a few calls fail and are retried, and tokens and latency have long tails.
"""

from datetime import date, timedelta

from varied_recorder import Recorder

NAMES = ("Ada Okafor", "Bo Lindqvist", "Chen Wei", "Dana Ruiz", "Emil Novak", "Farah Aziz")
GOODS = ("kettle", "desk lamp", "rain jacket", "headphones", "backpack", "coffee grinder")
CITIES = {"Paris": "CDG", "Rome": "FCO", "Lisbon": "LIS", "Vienna": "VIE", "Dublin": "DUB"}
OPENINGS = ("", "", "Hi! ", "Hello, ", "Quick one: ", "Good morning. ")
CLOSINGS = ("", "", " Anything else?", " Let me know if you need more help.", " Have a good day!")
POLICIES = {
    "holiday": ("Full-time staff get {} days of paid holiday a year.", "days off", 20, 35),
    "travel": ("Hotel costs are repaid up to {} euros a night.", "hotel costs", 90, 260),
    "laptop": ("A laptop is replaced after {} months of use.", "a new laptop", 24, 60),
    "training": ("Each employee has {} euros a year for training.", "courses", 400, 2500),
    "notice": ("The notice period is {} weeks after probation.", "resigning", 4, 13),
}


def shop(rng):
    """Refunds an order, which the customer names or only describes."""
    name, item, total = rng.choice(NAMES), rng.choice(GOODS), rng.randrange(1500, 40000) / 100
    email = f"{name.split()[0].lower()}{rng.randrange(100)}@example.com"
    customer, order = f"C{rng.randrange(10**5, 10**6)}", f"W{rng.randrange(10**6, 10**7)}"
    what = rng.choice((f"order {order}", f"the {item}", "my last order"))
    ask = rng.choice((
        f"please refund {what}, it arrived broken. My email is {email}.",
        f"I'm {email} and I want my money back for {what}.",
        f"can I return {what}? It's not what I expected. Account: {email}",
    ))  # fmt: skip
    run = Recorder(rng, "shop", "You are a shop's support agent.", rng.choice(OPENINGS) + ask)
    found = {"customer_id": customer, "name": name, "last_order": order}
    run.turn(("find_customer", {"email": email}, found))
    days, refund = rng.choice((3, 5, 7, 10)), f"R-{rng.randrange(10**4, 10**5)}"
    looks = [("get_order", {"order_id": order}, {"item": item, "total": total, "state": "sent"})]
    if rng.random() < 0.6:
        topic = rng.choice(("refunds", "return policy", f"returning a {item}"))
        looks.append(("search_policy", {"query": topic}, "Goods can be returned for 30 days."))
    if rng.random() < 0.15:
        looks.append(("get_loyalty", {"customer_id": customer}, {"points": rng.randrange(900)}))
    run.in_any_order(looks)
    done = {"refund_id": refund, "arrives_in_days": days}
    run.turn(("refund_order", {"order_id": order, "amount": total, "currency": "EUR"}, done))
    if rng.random() < 0.3:
        note = rng.choice((f"Refunded the {item}.", "Customer was unhappy; refund issued."))
        run.turn(("add_note", {"customer_id": customer, "text": note}, "saved"))
    answer = rng.choice((
        f"I've refunded {total:.2f} EUR for order {order}. It should arrive in {days} days.",
        f"Done, {name.split()[0]}: refund {refund} of €{total:.2f} is on its way ({days} days).",
        f"Sorry about the {item}. Your refund of {total:.2f} EUR will reach you in {days} days.",
    ))  # fmt: skip
    return run.answer(answer + rng.choice(CLOSINGS))


def travel(rng):
    """Books the cheapest flight, and sometimes a hotel. The model works out airport codes."""
    (origin, to), name = rng.sample(list(CITIES), 2), rng.choice(NAMES)
    day, hotel = date(2027, 1, 1) + timedelta(rng.randrange(360)), rng.random() < 0.35
    when = rng.choice((day.isoformat(), f"{day.day} {day:%B}", f"{day:%B} {day.day}, {day.year}"))
    ask = rng.choice((
        f"book the cheapest flight from {origin} to {to} on {when} for {name}.",
        f"{name} needs to get to {to} on {when}, leaving {origin}. Cheapest is fine.",
        f"get me a seat {origin}-{to}, {when}. The name is {name}.",
    )) + (" A hotel for that night too." if hotel else "")  # fmt: skip
    run = Recorder(rng, "travel", "You book trips. The year is 2027.", rng.choice(OPENINGS) + ask)
    flights = [
        {"flight": f"{rng.choice(('AZ', 'TP', 'OS'))}{rng.randrange(100, 999)}", "price": price}
        for price in rng.sample(range(60, 480), rng.randint(1, 6))
    ]
    flight, price = min(flights, key=lambda offer: offer["price"]).values()
    route = {"origin": CITIES[origin], "destination": CITIES[to], "date": day.isoformat()}
    room = {"hotel_id": f"H{rng.randrange(1000, 9999)}", "rate": rng.randrange(70, 260)}
    searches = [("search_flights", route, flights)]
    searches += [("search_hotels", {"city": to, "date": day.isoformat()}, [room])] * hotel
    if rng.random() < 0.2:
        searches.append(("get_weather", {"city": to}, {"celsius": rng.randrange(2, 34)}))
    run.in_any_order(searches)
    if rng.random() < 0.4:
        run.turn(("check_seats", {"flight": flight}, {"seats_left": rng.randrange(1, 40)}))
    code = "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ23456789", k=6))
    seat = {"flight": flight, "passenger": name, "cabin": "economy"}
    bookings = [("book_flight", seat, {"confirmation": code, "charged": price})]
    bookings += [("book_hotel", {"hotel_id": room["hotel_id"], "guest": name}, "held")] * hotel
    run.in_any_order(bookings)
    answer = rng.choice((
        f"Booked {flight} from {origin} to {to} on {when} for ${price}. Confirmation: {code}.",
        f"{name} is on flight {flight} to {to}. It cost ${price}, and the reference is {code}.",
        f"All set! The cheapest was {flight} at ${price}. Your confirmation code is {code}.",
    )) + (f" The hotel is ${room['rate']} a night." if hotel else "")  # fmt: skip
    return run.answer(answer + rng.choice(CLOSINGS))


def handbook(rng):
    """Answers from retrieved documents, after one search or several."""
    topic, *others = rng.sample(list(POLICIES), 3)
    facts = {key: POLICIES[key][0].format(rng.randint(*POLICIES[key][2:])) for key in POLICIES}
    about = POLICIES[topic][1]
    ask = rng.choice((f"what's the rule on {about}?", f"tell me about {about}", f"{about}?"))
    run = Recorder(rng, "handbook", "Answer from the handbook.", rng.choice(OPENINGS) + ask)
    queries = rng.sample([about, f"{topic} policy", f"rules for {about}", f"{topic} limit"], 3)
    for query in queries[1 : rng.choices((1, 2, 3), (7, 2, 1))[0]]:
        run.retrieve("search_handbook", query, {key: facts[key] for key in others})
    hits = [*others[: rng.randrange(3)], topic]
    run.retrieve("search_handbook", queries[0], {key: facts[key] for key in hits})
    if rng.random() < 0.3:
        run.turn(("read_page", {"page": f"hb-{topic}"}, f"{facts[topic]} Ask HR for exceptions."))
    fact = facts[topic]
    answer = rng.choice((
        f"{fact} [hb-{topic}]",
        f"According to the handbook, {fact[0].lower()}{fact[1:]}",
        f"Here is what I found. {fact} (source: hb-{topic})",
    ))  # fmt: skip
    return run.answer(answer + rng.choice(CLOSINGS))


def analyst(rng):
    """Writes SQL, and mends it if it fails. Its own log has no spans and no messages."""
    noun, city = rng.choice(("orders", "signups", "returns")), rng.choice(list(CITIES))
    table, year = f"{noun}_v{rng.randint(2, 9)}", rng.randint(2021, 2026)
    count = rng.randrange(40, 90000)
    ask = rng.choice((f"how many {noun} in {city} in {year}?", f"{city} {noun} for {year}, please"))
    run = Recorder(rng, "analyst", "You query the warehouse.", rng.choice(OPENINGS) + ask)
    run.turn(("list_tables", {"schema": "sales"}, [table, "staff", "stock_levels"]))
    if rng.random() < 0.8:
        run.turn(("describe_table", {"table": table}, {"columns": ["id", "city", "year"]}))
    if rng.random() < 0.25:
        run.turn(("run_sql", {"sql": f"SELECT * FROM {table} LIMIT 1"}, [[1, city, year]]))
    counting = rng.choice(("SELECT COUNT(*) FROM", "select count(id) as n from"))
    sql = f"{counting} {table} WHERE city = '{city}' AND year = {year}"
    if rng.random() < 0.12:
        run.turn(("run_sql", {"sql": sql.replace("city =", "town =")}, KeyError("no such column")))
    run.turn(("run_sql", {"sql": sql}, [[count]]))
    answer = rng.choice((
        f"There were {count:,} {noun} in {city} in {year}.",
        f"{city} had {count} {noun} in {year}, according to {table}.",
        f"I count {count:,}.",
    ))  # fmt: skip
    return run.answer(answer + rng.choice(CLOSINGS), flat=True)


AGENTS = (shop, travel, handbook, analyst)
