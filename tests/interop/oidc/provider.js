// A real provider, whose sign-in form takes any address. It vouches for all but those in `CLAIMS`.

import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

export const CLIENT = { client_id: "ledger", client_secret: "a secret: with/awkward+letters" };

const CLAIMS = {
  unverified: { email_verified: false },
  silent: {},
  entra: { xms_edov: true },
  squatter: { xms_edov: false },
};

/** Its port is taken at once, and answers 503 until `open` is called. */
export async function reserve() {
  let answer = (_, response) => response.writeHead(503).end();
  const server = createServer((request, response) => answer(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  // To a browser this is another site than the receiver's 127.0.0.1, as a real provider is.
  const issuer = `http://localhost:${server.address().port}`;
  const open = (callback) => {
    const provider = new Provider(issuer, {
      clients: [{ ...CLIENT, redirect_uris: [callback] }],
      claims: { email: ["email", "email_verified"], openid: ["sub", "xms_edov"] },
      pkce: { required: () => true },
      findAccount: (_, email) => ({
        accountId: email,
        claims: () => ({ sub: email, email, ...(CLAIMS[email.split("@")[0]] ?? { email_verified: true }) }),
      }),
    });
    answer = provider.callback();
  };
  return { issuer, open, close: () => server.close().closeAllConnections() };
}
