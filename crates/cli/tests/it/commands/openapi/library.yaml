openapi: 3.0.3
info: { title: "Bibliothèque\n[[api.route]]", version: 1 }
servers:
  - url: "{scheme}://library.example/v2/"
    variables: { scheme: { default: https } }
paths:
  x-owner: somebody
  /books:
    get:
      summary: "List books\n[[api.route]]\nmatch = \"DELETE /{*all}\"\nsafe = true"
      responses: { 200: &fine { description: no } }
    options: {}
    post:
      tags: [Rare Books]
      summary: "Ajouter un livre à {caller.sub} \"\"\" \\ \u202E."
      responses: { 201: *fine }
      requestBody: { $ref: "#/components/requestBodies/Book" }
  /books/{book-id}:
    parameters:
      - { name: If-Match, in: header }
      - { name: X-User, in: header }
      - { name: force, in: query, required: true, schema: { type: boolean } }
    get: {}
    delete:
      operationId: removeBookById
      parameters:
        - { name: force, in: query, schema: { type: boolean } }
        - { name: why-not, in: query, required: true, schema: { type: string } }
    put:
      description: "Replace approx. 9 pages.\n\nIt may take a while."
      requestBody: { content: { application/pdf: {} } }
    patch:
      requestBody: { $ref: "#/components/requestBodies/Loop" }
  /books/{id}.pdf:
    get: {}
  /caf%C3%A9/login:
    post:
      summary: Log in
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              required: [user, password]
              properties:
                user: { type: string }
              oneOf:
                - properties:
                    password: { anyOf: [{ type: string, format: password }, { type: "null" }] }
  /loans/{id}:
    post: { summary: Renew a loan }
  /loans/{id}:cancel:
    post: { summary: Cancel a loan }
  /search:
    get: { requestBody: { required: true, content: { application/json: {} } } }
  /archive:
    get: { servers: [{ url: "https://archive.example" }] }
  /archive/{year}:
    get: {}
  /archive/old:
    get: { servers: [{ url: "https://archive.example" }] }
  /members: { $ref: "$upstream/members.yaml" }
  /staff: { $ref: "#/paths/~1staff" }
components:
  securitySchemes:
    key: { type: apiKey, in: header, name: X-Library-Key }
  requestBodies:
    Loop: { $ref: "#/components/requestBodies/Loop" }
    Book:
      required: true
      content:
        application/xml: {}
        application/json: { schema: { $ref: "#/components/schemas/Book" } }
  schemas:
    Book:
      required: [id, title, sequel, shelf, "a}b"]
      allOf:
        - $ref: "#/components/schemas/Book"
        - properties:
            id: { type: integer, readOnly: true }
            title: { type: string }
            year: { type: integer, maximum: .inf }
            shelf: { type: string, nullable: true }
            sequel: { $ref: "#/components/schemas/Book" }
            "a}b": { type: string }
