import type { UnaryHandler } from "../../api/service.ts";
import { Code } from "../../wire/errors.ts";
import { CallView, OpenCall, noRequest } from "./open-call.ts";

/** One request, and one response. */
export class UnaryCall extends OpenCall<UnaryHandler> {
  protected begin(): void {
    this.wire.startRead();
  }

  onReceiveMessage(request: Buffer): void {
    if (this.state !== "open") return;
    this.endpoint.traffic?.onRequest(request);
    try {
      const answer = this.handler.answer(request, new CallView(this));
      if (answer instanceof Promise) {
        answer.then(
          (response) => this.#reply(response),
          (error) => this.fail(error),
        );
      } else {
        this.#reply(answer);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  onReceiveHalfClose(): void {
    this.end(noRequest());
  }

  #reply(response: Buffer): void {
    if (this.state !== "open") return;
    this.endpoint.traffic?.onResponse(response.length);
    this.wire.sendOnlyMessage(response);
    this.leave("ended", Code.OK);
  }
}
