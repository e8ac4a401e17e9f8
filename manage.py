#!/usr/bin/env python
"""Run the standalone project from a checkout. An installed package calls this `crm-merge`."""

from crm_merge.standalone.cli import main

if __name__ == "__main__":
    main()
