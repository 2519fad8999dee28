"""Speed and memory. Times are compared within one run, so that they say something about other machines too."""
