"""The sweep that asks whether more data, a larger model or longer training would help most."""
