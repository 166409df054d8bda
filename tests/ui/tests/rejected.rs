//! Each case is named after the rule that it breaks. `TRYBUILD=overwrite` renews the messages.

#[test]
fn mistakes_are_compile_errors_that_say_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/unbuilt/*.rs");
    // The other cases are checked as documentation is: with no device build, and no complaint of it.
    // SAFETY: this is the only test in its process, so no other thread reads the environment.
    unsafe { std::env::set_var("ONSTREAM_PRODUCTS", "skipped") };
    trybuild::TestCases::new().compile_fail("tests/cases/*.rs");
}
