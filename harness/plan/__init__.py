"""All that is known before any call: cases, bundles, findings and forecasts."""
