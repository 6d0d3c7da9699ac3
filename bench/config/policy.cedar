@id("low-risk") @approve
permit (principal, action == Action::"step", resource)
when { context.risk == "low" };

@id("any-plan") @approve
permit (principal, action == Action::"work", resource)
when { context.bounds has api_calls };

@id("any-work") @approve
permit (principal, action == Action::"work", resource);
