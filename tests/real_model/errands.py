"""A catalogue that is small enough for a model on one core, with model-written requests."""

from smart_router.protocol import Tool

# For each tool: its description, its one argument, and two requests with that argument's value.
_ERRANDS = {
    "track_order": ("Shows where an order is.", "order_id", {
        "Where is my order 4417?": "4417", "Has order 902 left the warehouse yet?": "902"}),
    "cancel_order": ("Cancels an order.", "order_id", {
        "Please call off order 311.": "311", "I no longer want order 58. Cancel it.": "58"}),
    "get_invoice": ("Fetches an invoice.", "invoice_id", {
        "Show me invoice 7730.": "7730", "I need a copy of bill number 615.": "615"}),
    "get_weather": ("Gives the weather in a city.", "city", {
        "What is the weather in Paris?": "Paris", "Is it raining in Oslo?": "Oslo"}),
    "reset_password": ("Resets a user's password.", "username", {
        "Reset the password of user kim7.": "kim7", "User ana2 forgot her password.": "ana2"}),
    "locate_store": ("Finds our shop in a city.", "city", {
        "Where is your store in Leeds?": "Leeds", "Do you have a shop in Porto?": "Porto"}),
    "check_stock": ("Says how many of a product are in stock.", "sku", {
        "Is product B12 in stock?": "B12", "How many of item X9 are left?": "X9"}),
    "close_ticket": ("Closes a support ticket.", "ticket_id", {
        "Close ticket 204.": "204", "Ticket 77 is solved, so you can shut it.": "77"}),
    "get_points": ("Gives a member's loyalty points.", "member_id", {
        "How many points does member 530 have?": "530", "Loyalty balance of member 18?": "18"}),
}  # fmt: skip

TOOLS = {
    name: Tool(
        name=name,
        description=description,
        parameters={"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
    )
    for name, (description, key, _) in _ERRANDS.items()
}
# Each request, with the call that serves it.
REQUESTS = [
    (text, name, {key: value})
    for name, (_, key, texts) in _ERRANDS.items()
    for text, value in texts.items()
]
