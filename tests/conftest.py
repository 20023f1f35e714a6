pytest_plugins = ["tests.harness.fixtures", "tests.harness.command_line", "tests.harness.shaking"]
