// Low-risk steps need nobody.
@id("low-risk") @approve
permit (principal, action == Action::"step", resource)
when { context.risk == "low" };

// A manager decides on spending, unless it is capped at 1,000 USD or less. Written with `unless`,
// the rule also catches a work that names no limit, or another currency.
@id("large-budget") @ask_group("managers")
permit (principal, action == Action::"work", resource)
when { context.bounds has transaction_authority }
unless {
  context.bounds has transaction_authority.total_amount_limit &&
  context.bounds.transaction_authority.total_amount_limit.currency == "USD" &&
  context.bounds.transaction_authority.total_amount_limit.value.lessThanOrEqual(decimal("1000.0"))
};

// The agents of interns do nothing of high risk.
@id("interns")
forbid (principal, action, resource)
when { context.person in Group::"interns" && context.risk == "high" };
