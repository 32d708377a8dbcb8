"""One module for each library. A function of the same name does the same work in each."""
