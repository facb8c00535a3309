"""Ways into the product: a browser, pages, the control socket, bridges and TypeScript."""
