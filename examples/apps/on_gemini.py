"""A refund desk on google-genai, whose SDK calls the functions by itself."""

import sys

import shop
from google import genai
from google.genai import types


def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


def refund(order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


client = genai.Client()
config = types.GenerateContentConfig(
    system_instruction="Look the order up. Refund it only if it arrived damaged.", tools=[find_order, refund]
)
print(client.chats.create(model="gemini-flash-latest", config=config).send_message(sys.argv[1]).text)
