"""An authorization server and a shop, scripted for one approved booking unless a test says more."""

import base64
import json

from scripted import Answer

import sayso

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
SERVER_METADATA = "/.well-known/oauth-authorization-server"
TOKEN_EVENT = 'event: token_response\ndata: {"access_token":"approved","token_type":"Bearer"}\n\n'
UNDECIDED = Answer(202, {"status": "authorization_pending"})
BOOKED = Answer(201, "booked")


class World:
    def __init__(self, server, shop, stranger):
        self.server, self.shop, self.stranger = server, shop, stranger
        self.url = f"{shop.origin}/book"
        self.challenge = challenge(shop.origin)
        metadata = {
            "issuer": server.origin,
            "token_endpoint": f"{server.origin}/token",
            "authorization_endpoint": f"{server.origin}/authorize",
            "agent_authorization_endpoint": f"{server.origin}/ask",
            "sayso_completion_endpoint": f"{server.origin}/complete",
        }
        server.on(SERVER_METADATA, Answer(200, metadata))
        server.on("/token", token("minimal"))
        server.on("/ask", self.pending())
        server.on("/poll", token("approved"))
        server.on("/complete", Answer(200, {}))
        resource = {"resource": shop.origin, "authorization_servers": [server.origin]}
        shop.on(RESOURCE_METADATA, Answer(200, resource))
        self.shop_answers(self.challenged(), BOOKED)

    def agent(self, **settings):
        settings = {"client_secret": "hunter2", "open_browser": False, **settings}
        return sayso.Agent(self.server.origin, "concierge", **settings)

    def shop_answers(self, *answers):
        """After the 401 from which the agent learns the resource."""
        no_token = refusal(401, resource_metadata=self.shop.origin + RESOURCE_METADATA)
        self.shop.on("/book", no_token, *answers)

    def challenged(self):
        return refusal(403, error="insufficient_scope", scope_challenge=self.challenge)

    def pending(self, **changes):
        """The agent authorization response. Unscripted push endpoints answer 404."""
        origin = self.server.origin
        body = {
            "request_code": "the-request-code",
            "expires_in": 120,
            "poll_interval": 0,
            "novelty": True,
            "token_endpoint": f"{origin}/poll",
            "poll_sse_endpoint": f"{origin}/sse",
            "poll_ws_endpoint": f"{origin}/ws".replace("http", "ws"),
            "user_approval_endpoint": f"{origin}/approve",
        } | changes
        return Answer(200, {name: value for name, value in body.items() if value is not None})

    def bounds(self, dollars, **boundary):
        return {
            "type": "transaction_authority",
            "domain": "ecommerce",
            "locations": [self.shop.origin],
            "boundary": {"total_amount_limit": usd(dollars), **boundary},
        }

    def granted(self, name):
        details = [self.bounds(100) | {"work_id": "w1"}]
        return token(name, refresh_token=f"refresh-{name}", authorization_details=details)

    def undecided(self, code):
        page = f"{self.server.origin}/approve"
        return Answer(400, {"error": code, "interaction_uri": page, "interval": 0})

    def works_asked_for(self):
        forms = (seen.form for seen in self.server.seen["/token"])
        details = (form.get("authorization_details") for form in forms)
        return [json.loads(it)[0] for it in details if it]

    def names_profile(self, **changes):
        profile = {"schema_type": "transaction_authority", "auth_server": self.server.origin}
        self.shop.on("/profile", Answer(200, profile | changes))
        return denial(schema_profile_uri=f"{self.shop.origin}/profile")


def encoded(value):
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")


def challenge(resource):
    header = {"alg": "ES256", "typ": "scope-challenge+jwt"}
    claims = {"iss": resource, "reason": "Book a table\x1b\nfor two"}
    return f"{encoded(header)}.{encoded(claims)}.{'A' * 86}"


def usd(dollars):
    return {"value": dollars, "currency": "USD"}


def token(name, token_type="Bearer", **rest):
    return Answer(200, {"access_token": name, "token_type": token_type, "expires_in": 600, **rest})


def error(status, code, headers=None):
    return Answer(status, {"error": code}, headers or {})


def refusal(status, body="", scheme="Bearer", **parameters):
    listed = ", ".join(f'{name}="{value}"' for name, value in parameters.items())
    return Answer(status, body, {"www-authenticate": f'Basic realm="x", {scheme} {listed}'})


def denial(body="", **parameters):
    return refusal(403, body, error="insufficient_authorization", **parameters)


def needs(*instances, reference=None):
    remediation = {"authorization_details": instances, "authorization_reference": reference}
    return denial(authorization_remediation=encoded(remediation))
