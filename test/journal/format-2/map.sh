tr a-z A-Z < "$1"
# Upper case.
