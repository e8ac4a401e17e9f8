"""The subcommands of `dedupe`. Other apps add theirs through the "subcommands" hook."""
