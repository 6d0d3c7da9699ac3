//! Prints the public items in each rustdoc JSON file that is named, one to a line.

use public_api::{Builder, Error};

fn main() -> Result<(), Error> {
    for file in std::env::args().skip(1) {
        let api = Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
        for item in api.items().map(ToString::to_string) {
            println!("{item}");
        }
    }
    Ok(())
}
