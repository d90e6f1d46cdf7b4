# A script: writes the text of INPUT to OUTPUT as a raw string literal.
file(READ ${INPUT} text)
file(WRITE ${OUTPUT} "R\"embedded(${text})embedded\"\n")
