openapi: 3.1.0
info:
  title: Notes
  version: "1"
servers:
  - url: http://127.0.0.1:8432
paths:
  /notes:
    get:
      summary: List the notes
    post:
      summary: Add a note
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Note"
  /notes/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer } }
    get:
      summary: Read a note
    delete:
      summary: Delete a note
components:
  schemas:
    Note:
      type: object
      required: [title]
      properties:
        title: { type: string }
        text: { type: string }
