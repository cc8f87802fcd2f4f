"""Lists what the shop sells and who visits it. All of it is made up."""

from dataclasses import dataclass
from decimal import Decimal

from watcherd.demo.packing import Lookups

SITE = "https://shop.example.com"


@dataclass(frozen=True)
class Product:
    category: str
    name: str
    price: Decimal


@dataclass(frozen=True)
class Device:
    browser_id: str
    browser: str
    browser_type: str
    os_id: str
    os: str
    os_type: str
    mobile_id: str = "0"


@dataclass(frozen=True)
class Town:
    country_id: str
    country: str
    country_code: str
    region: str
    name: str
    language_id: str
    language: str
    language_code: str


@dataclass(frozen=True)
class Channel:
    """Describes a marketing channel, with the detail that its rule recorded."""

    id: str
    detail: str


@dataclass(frozen=True)
class Source:
    """Describes how a visit came to the shop."""

    campaign: str | None
    referrer: str | None
    referrer_type_id: str
    search_engine_id: str = "0"
    channel: Channel | None = None


# Names hold each character that a product list must escape.
PRODUCTS = (
    Product("Kitchen", "Mug, tall", Decimal("12.00")),
    Product("Kitchen", "Crème brûlée torch", Decimal("24.95")),
    Product("Kitchen", "Salt; pepper set", Decimal("18.10")),
    Product("Kitchen", "Cast iron pan", Decimal("44.99")),
    Product("Office", "Pen", Decimal("2.50")),
    Product("Office", 'Notebook 8" dotted', Decimal("7.35")),
    Product("Office", "E=mc^2 poster", Decimal("15.00")),
    Product("Shoes, outdoor", "Trail runner", Decimal("119.80")),
    Product("Shoes, outdoor", "Hiking boot", Decimal("189.99")),
    Product("Tea", "抹茶 matcha", Decimal("29.07")),
    Product("", "Gift card", Decimal("50.00")),
)
SALE = "Sale"  # a second category that any product can be under
COLOURS = ("red", "blue", "sand, light", "grün")

# Some ids exceed 32 signed bits, as real ones do. The last browser has no lookup entry.
DEVICES = (
    Device("2633152110", "Google Chrome 131.0", "Google", "1240087047", "Windows 11", "Windows"),
    Device("3047288164", "Safari 18.1", "Apple", "3870241121", "OS X 15.1", "Macintosh"),
    Device("4012775903", "Mobile Safari 18.1", "Apple", "2211409877", "iOS 18.1", "iOS", "205202"),
    Device("871140233", "Chrome Mobile 131.0", "Google", "95230114", "Android 15", "Android", "31"),
    Device("70", "Mozilla Firefox 133.0", "Mozilla", "1", "Linux", "Linux"),
    Device("4199999999", "", "", "1", "Linux", "Linux"),
)
DEVICE_WEIGHTS = (36, 14, 24, 17, 7, 2)
PHONES = {"205202": ("Apple", "iPhone", "iOS"), "31": ("Google", "Pixel 9", "Android")}
CARRIER = "example mobile:united states"

TOWNS = (
    Town("304", "United States", "usa", "ny", "new york", "45", "English (United States)", "en-US"),
    Town("304", "United States", "usa", "ca", "san josé", "45", "English (United States)", "en-US"),
    Town("38", "Canada", "can", "qc", "montréal", "55", "French (Canada)", "fr-CA"),
    Town("81", "Germany", "deu", "by", "münchen", "60", "German (Germany)", "de-DE"),
    Town("110", "Japan", "jpn", "13", "tokyo", "76", "Japanese", "ja-JP"),
)
TOWN_WEIGHTS = (40, 30, 12, 12, 6)

SOURCES = (
    Source(None, None, "6"),
    Source(None, "https://www.google.com/", "3", "57", Channel("2", "google")),
    Source(None, "https://blog.example.org/best-mugs?ref=list", "2", "0", Channel("8", "blog")),
    Source("spring_sale", "https://www.google.com/", "3", "57", Channel("1", "google: mugs")),
    Source("newsletter", "https://mail.example.net/inbox", "7", "0", Channel("3", "weekly")),
    Source("social_video", "https://social.example.org/watch?v=42", "9", "0", Channel("8", "ad")),
)
AFFILIATE = Channel("4", "vouchers")  # set by a page in the middle of a visit
SOURCE_WEIGHTS = (25, 25, 8, 18, 14, 10)

# People type anything into a search box: tabs, line breaks, backslashes, words like NULL.
SEARCH_TERMS = (
    "mug",
    "trail shoes",
    "gift",
    "café",
    "抹茶",
    "red\nhat",
    "size\t42",
    "C:\\gifts",
    "ends in \\",
    "carriage\rreturn",
    '"boots',
    "NULL",
    "007",
    "🎁 ideas",
)
INTERESTS = ("cooking", "hiking", "pens^paper", "tea, green", "gifts; max=20")
SEGMENTS = ("bronze", "silver", "gold")

STANDARD_EVENTS = {
    "1": "Purchase",
    "2": "Product View",
    "10": "Cart Open",
    "11": "Checkout",
    "12": "Cart Add",
    "13": "Cart Remove",
    "14": "Cart View",
    "20": "Campaign View",
}
MOBILE_ATTRIBUTE_COUNT = 49


def event_id(number: int, is_renumbered: bool = False) -> int:
    """Returns a custom event's id in the feed. Renumbering swaps 1 and 100, 2 and 99, and so on."""
    if is_renumbered and number <= 100:
        number = 101 - number
    return number + (199 if number <= 100 else 19999)


def instance_id(evar: int) -> int:
    """Returns the event id that marks a hit which sets the eVar, rather than inherits it."""
    return evar + (99 if evar <= 100 else 9899)


def shop_lookups(other_browsers: int = 0, is_renumbered: bool = False) -> Lookups:
    """Builds the shop's lookup files.

    `other_browsers` pads the browser lookups, since Adobe's own hold about 195,000 rows.
    """
    padding = [str(1_000_000 + 7_919 * number) for number in range(other_browsers)]
    known = [device for device in DEVICES if device.browser]
    return {
        "browser.tsv": {key: f"Other Browser {key[:-4]}.{key[-4:]}" for key in padding}
        | {device.browser_id: device.browser for device in known},
        "browser_type.tsv": dict.fromkeys(padding, "Other")
        | {device.browser_id: device.browser_type for device in known},
        "color_depth.tsv": {"1": "16 million (32-bit)", "2": "16 million (24-bit)"},
        "connection_type.tsv": {"0": "Not Specified", "2": "LAN/Wifi", "4": "Mobile Carrier"},
        "country.tsv": {town.country_id: town.country for town in TOWNS},
        "event.tsv": STANDARD_EVENTS
        | {str(instance_id(n)): f"Instance of eVar{n}" for n in range(1, 251)}
        | {str(event_id(n, is_renumbered)): f"Custom Event {n}" for n in range(1, 1001)},
        "javascript_version.tsv": {"0": "No JavaScript", "7": "1.6"},
        "languages.tsv": {town.language_id: town.language for town in TOWNS},
        "operating_systems.tsv": {device.os_id: device.os for device in DEVICES},
        "plugins.tsv": {"00001": "PDF Viewer"},
        "referrer_type.tsv": {
            "1": ("Inside Your Site", "internal"),
            "2": ("Other Web Sites", "external"),
            "3": ("Search Engines", "search_engine"),
            "6": ("Typed/Bookmarked", "bookmarked"),
            "7": ("Email", "email"),
            "9": ("Social Networks", "social_network"),
        },
        "resolution.tsv": {"0": "Not Specified", "186": "1920 x 1080", "412": "390 x 844"},
        "search_engines.tsv": {"57": "Google"},
        "carrier.tsv": {CARRIER: "Example Mobile"},
        "operating_system_type.tsv": {device.os_id: device.os_type for device in DEVICES},
        "mobile_attributes.tsv": {
            key: (maker, model, "Mobile Phone", system, *[""] * (MOBILE_ATTRIBUTE_COUNT - 4))
            for key, (maker, model, system) in PHONES.items()
        },
    }
