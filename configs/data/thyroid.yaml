name: thyroid
