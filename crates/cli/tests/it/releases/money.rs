//! Allowances, and the charges that they count.

use super::site::Site;

pub async fn write(site: &Site) {
    site.allow("9000000 USD", "--user alice").await;
    site.keep("allowance", "9,000,000.00 USD a month");
}

/// The works have been charged 10 USD, and 20 with an unknown outcome.
pub async fn read(site: &Site) {
    let listed = site.sayso("charge list --all --user alice --csv").await.stdout;
    assert!(listed.contains("POST /tips"), "{listed}");
    site.page_with("/activity?only=uncertain&q=tips", "20.00 USD").await;
    site.page_with("/activity?q=tips", "10.00 USD").await;
    if site.has_kept("allowance") {
        site.page_with("/allowances", &site.kept("allowance")).await;
    }
}
