"""Gives ordinary journeys the odd turns that make a breakdown hard to get right.

Each action is replaced by one action, so an oddity moves no hit and changes no id.
"""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from random import Random

from watcherd.demo import hits
from watcherd.demo.catalogue import AFFILIATE, COLOURS, PRODUCTS, SALE
from watcherd.demo.hits import Action, Line
from watcherd.demo.journeys import CART_ADD, CART_REMOVE, HEARTBEAT, HOME, PRODUCT_VIEW, REFRESH

_VOUCHER = Action("voucher", "/voucher", channel=AFFILIATE)


def with_oddities(chance: Random, actions: Sequence[Action]) -> list[Action]:
    if actions[0].is_upload:
        calls: dict[int, Decimal | None] = {hits.CALLS: Decimal(chance.randint(1, 9))}
        upload = Action("call centre", "/calls", custom_events=calls, is_upload=True)
        return [upload] if chance.random() < 0.4 else list(actions)
    if len(actions) == 1 and actions[0] is HOME:  # a visit of one hit may have none that counts
        return chance.choices((HOME, REFRESH, HEARTBEAT), (80, 10, 10))
    varied = [_varied(chance, action) for action in actions]
    if chance.random() < 0.2:
        colour, is_on_sale = chance.choice(COLOURS), chance.random() < 0.5
        return [_with_first_product_again(action, colour, is_on_sale) for action in varied]
    return varied


def _varied(chance: Random, action: Action) -> Action:
    if action.omission or chance.random() < 0.8:
        return action
    if action.standard_events == (PRODUCT_VIEW,):
        return _other_product_page(chance, action)
    if action.page.startswith("category"):
        return _VOUCHER if chance.random() < 0.5 else replace(action, is_named=False)
    return action


def _other_product_page(chance: Random, view: Action) -> Action:
    bare = replace(view, standard_events=())
    match chance.randrange(4):
        case 0:
            return bare  # products with no event still count as a product view
        case 1:
            # This does not count as a product view.
            return replace(bare, repeated_events=(CART_ADD,))
        case 2:
            return Action("cart", "/cart", standard_events=(CART_REMOVE,), lines=view.lines)
        case _:
            lines = (*view.lines, Line(chance.choice(PRODUCTS), chance.choice(COLOURS)))
            return Action("compare", "/compare", custom_events={hits.COMPARISON: None}, lines=lines)


def _with_first_product_again(action: Action, colour: str, is_on_sale: bool) -> Action:
    """Adds a second line of the product, in that colour, and perhaps under another category."""
    if not action.lines:
        return action
    first = action.lines[0]
    product = replace(first.product, category=SALE) if is_on_sale else first.product
    return replace(action, lines=(*action.lines, Line(product, colour, first.quantity and 1)))
