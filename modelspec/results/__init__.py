"""What a fit, a bootstrap and a comparison found. Numbers only: report/ formats and draws them."""
