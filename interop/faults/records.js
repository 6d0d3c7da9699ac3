// What clients know of their approvals, instances and tokens, and what answers they deserve.

/** One request for a person's decision. */
export class Approval {
  /** The calls that asked for its token. */
  collections = [];
  /** The calls that read its page again later. */
  readings = [];
  decision;
  acknowledged = Infinity;

  constructor(url) {
    this.url = url;
    this.path = new URL(url).pathname;
  }

  deserves(call) {
    const { error } = call.json;
    if (this.decision === "deny") {
      return error === "access_denied";
    }
    // Once a work's token is out, the same request asks for another work.
    const isGone = ["invalid_grant", "interaction_required", "interaction_pending", "slow_down"];
    return isGone.includes(error) && rivals(call, this.collections).length > 0;
  }
}

/** A work or a task. */
export class Instance {
  /** The calls that tried to end it. */
  endings = [];
  /** The orders under it and its tasks. */
  orders = [];

  constructor(budget, parent) {
    this.budget = budget;
    this.chain = [...(parent?.chain ?? []), this];
  }

  mayLackFundsFor(call) {
    // A refusal by the shop is charged until it is settled, which a fault can prevent.
    const charged = this.orders.filter(
      (it) => it !== call && it.sent < call.answered && (it.mayHaveActed || it.json.shop),
    );
    return charged.reduce((sum, it) => sum + it.price, call.price) > this.budget;
  }
}

export class Token {
  /** The calls that tried to revoke it. */
  revocations = [];
  /** The calls that took it to the gateway. */
  uses = [];

  /** `call` got it. */
  constructor(call, { instance, isOneUse = false } = {}) {
    this.access = call.json.access_token;
    this.refresh = call.json.refresh_token;
    this.expires = JSON.parse(Buffer.from(this.access.split(".")[1], "base64url")).exp * 1000;
    this.instance = instance;
    this.chain = instance?.chain ?? [];
    this.isOneUse = isOneUse;
  }

  get #endings() {
    return [...this.revocations, ...this.chain.flatMap((it) => it.endings)];
  }

  /** When an ending of it was first acknowledged. */
  get ended() {
    const acknowledged = this.#endings.filter((it) => !it.hasFailed && !it.isRefused);
    return Math.min(...acknowledged.map((it) => it.answered));
  }

  mayHaveEndedBy(call) {
    return rivals(call, this.#endings).length > 0;
  }

  /** For a refusal at the gateway. */
  deserves(call) {
    if (call.json.shop) {
      return true;
    }
    if (call.json.sayso_remaining) {
      return this.chain.some((it) => it.mayLackFundsFor(call));
    }
    if (call.status === 401) {
      const isSpent = this.isOneUse && rivals(call, this.uses).length > 0;
      const hasExpired = performance.timeOrigin + call.answered >= this.expires - 1000;
      return isSpent || hasExpired || this.mayHaveEndedBy(call);
    }
    return "sayso_ended" in call.json && this.mayHaveEndedBy(call);
  }
}

/** Those of `others` that may have taken effect before `call` was answered. */
function rivals(call, others) {
  return others.filter((it) => it !== call && it.sent < call.answered && it.mayHaveActed);
}
