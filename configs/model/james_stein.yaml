type: JamesStein
