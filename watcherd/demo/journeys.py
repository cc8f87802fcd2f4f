"""Makes up what one visit does, from landing to leaving."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from random import Random

from watcherd.demo import hits
from watcherd.demo.catalogue import COLOURS, PRODUCTS, SEARCH_TERMS
from watcherd.demo.hits import Action, Line

PURCHASE, PRODUCT_VIEW, CART_OPEN, CHECKOUT = 1, 2, 10, 11
CART_ADD, CART_REMOVE, CART_VIEW = 12, 13, 14
HOME = Action("home", "/")
REFRESH = Action("app: refresh", "/app/refresh", omission="background")
HEARTBEAT = Action("video", "/video", omission="heartbeat")


def journey(chance: Random) -> list[Action]:
    """Draws the actions of one visit.

    Rare things are far more common here than in life, so that a small feed has them all.
    """
    kind = chance.choices(("visit", "staff", "upload"), (94, 3, 3))[0]
    if kind == "upload":
        return [replace(_order(chance, [_line(chance)]), is_upload=True)]
    actions = list(_visit(chance))
    if kind == "staff":
        return [replace(action, omission="excluded") for action in actions]
    if chance.random() < 0.05:
        actions.append(REFRESH)
    return actions


def _visit(chance: Random) -> Iterator[Action]:
    yield HOME if chance.random() < 0.6 else _product_view(chance)
    if chance.random() < 0.35:
        return
    for _ in range(chance.randint(1, 5)):
        yield from _browse(chance)
    if chance.random() < 0.4:
        yield from _shop(chance)
    if chance.random() < 0.1:
        yield Action("partner", "/partner", link="exit")


def _browse(chance: Random) -> Iterator[Action]:
    match chance.choices(range(7), (40, 20, 20, 6, 6, 4, 4))[0]:
        case 0:
            yield _product_view(chance)
        case 1:
            category = chance.choice(("kitchen", "office", "shoes", "tea"))
            yield Action(f"category: {category}", f"/c/{category}?sort=price")
        case 2:
            yield Action(
                "search",
                "/search",
                custom_events={hits.SEARCH_RESULTS: Decimal(chance.randint(1, 40))},
                search_term=chance.choice(SEARCH_TERMS),
            )
        case 3:
            yield Action("sign up", "/", link="custom", custom_events={hits.SIGN_UP: None})
        case 4:
            yield Action("guide", "/guide.pdf", "download", custom_events={hits.DOWNLOAD: None})
        case 5:
            yield Action("review", "/review", custom_events={hits.REVIEW: None})
        case 6:
            yield Action("video", "/video")
            yield HEARTBEAT


def _shop(chance: Random) -> Iterator[Action]:
    cart = [_line(chance) for _ in range(chance.choice((1, 1, 2, 3)))]
    for index, line in enumerate(cart):
        events = (CART_ADD,) if index else (CART_OPEN, CART_ADD)
        yield Action("add to cart", "/cart/add", "custom", events, lines=(line,))
    yield cart_page(cart)
    if chance.random() < 0.3:
        return
    yield Action("checkout", "/checkout", standard_events=(CHECKOUT,), lines=tuple(cart))
    order = _order(chance, cart)
    yield order
    if chance.random() < 0.15:
        yield replace(order, is_duplicate_purchase=True)  # the receipt, reloaded


def cart_page(cart: list[Line]) -> Action:
    return Action("cart", "/cart", standard_events=(CART_VIEW,), lines=tuple(cart))


def _order(chance: Random, cart: list[Line]) -> Action:
    return Action(
        "thank you",
        "/checkout/done",
        standard_events=(PURCHASE,),
        custom_events={hits.SHIPPING: Decimal(chance.choice(("4.95", "9.90")))},
        lines=tuple(replace(line, custom_events=_extras(chance, line)) for line in cart),
        purchase_id=f"P{chance.getrandbits(60):015X}",
    )


def _extras(chance: Random, line: Line) -> dict[int, Decimal | None]:
    extras: dict[int, Decimal | None] = {}
    if chance.random() < 0.3:
        extras[hits.DISCOUNT] = round(line.total / 10, 2)
    if chance.random() < 0.2:
        extras[hits.GIFT_WRAP] = None
    return extras


def _product_view(chance: Random) -> Action:
    number = chance.randrange(len(PRODUCTS))
    line = Line(PRODUCTS[number], chance.choice(COLOURS))
    page = f"product: {line.product.name}"
    return Action(page, f"/p/{1000 + number}", standard_events=(PRODUCT_VIEW,), lines=(line,))


def _line(chance: Random) -> Line:
    return Line(chance.choice(PRODUCTS), chance.choice(COLOURS), chance.choice((1, 1, 1, 2, 3)))
