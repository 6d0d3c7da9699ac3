@id("low-risk") @approve
permit (principal, action == Action::"step", resource)
when { context.risk == "low" };

@id("any-work") @approve
permit (principal, action == Action::"work", resource);
