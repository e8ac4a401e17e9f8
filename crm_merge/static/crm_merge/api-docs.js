// "Try it out" uses the reader's session, so each request carries the CSRF token.
const docs = document.getElementById("docs");

SwaggerUIBundle({
  domNode: docs,
  url: new URL("../schema/", location.href).pathname,
  deepLinking: true,
  validatorUrl: null,
  defaultModelsExpandDepth: 0,
  requestInterceptor(request) {
    request.headers[docs.dataset.csrfHeader] = docs.dataset.csrfToken;
    return request;
  },
});
