name: solar_flare
