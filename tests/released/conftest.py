# The releases' own files are inputs of the tests here, and are not collected themselves.
collect_ignore_glob = ["*/*"]
