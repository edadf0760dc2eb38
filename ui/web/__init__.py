"""The browser client: a gateway that renders HTML, and the page that shows it."""
