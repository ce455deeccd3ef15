type: IndependentClasses
