"""The programs that the lab needs, fetched or built on first use and cached outside the checkout."""
