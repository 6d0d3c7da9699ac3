"""Stripe's own SDK as an agent: pay.py GATEWAY TOKEN ORDER CENTS [CENTS_TO_REFUND]."""

import sys

import stripe

stripe.api_base, stripe.api_key, order, cents, *refunds = sys.argv[1:]
stripe.enable_telemetry = False
card = {"currency": "usd", "source": "pm_card_visa", "description": order}
try:
    charge = stripe.Charge.create(amount=int(cents), idempotency_key=order, **card)
    print(charge.id, charge.amount, charge.last_response.headers.get("sayso-remaining"))
    for part in refunds:
        print(stripe.Refund.create(charge=charge.id, amount=int(part)).status)
except stripe.PermissionError as refusal:
    sys.exit(f"Refused: {refusal.user_message}")
