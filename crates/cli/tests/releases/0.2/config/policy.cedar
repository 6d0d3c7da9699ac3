@id("trusted") @approve
permit (principal, action, resource) when { principal.name == "Trusted" };

@id("managed") @ask_group("managers")
permit (principal, action, resource) when { principal.name == "Managed" };

@id("screened") @ask_program("reviewer")
permit (principal, action, resource) when { principal.name == "Screened" };

@id("banned")
forbid (principal, action, resource) when { principal.name == "Banned" };
