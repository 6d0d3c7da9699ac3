// One run: agents at work on one cluster, through a series of faults.

import { setTimeout as pause } from "node:timers/promises";

import { Holder } from "./accounts.js";
import { Agent } from "./agent.js";
import { retry, Sender } from "./calls.js";
import { seconds, workDone } from "./checks.js";
import { faultsFor } from "./faults.js";
import { closeBooks, raiseAllowances } from "./payments.js";
import { endAtFault, serveOneOrder, STORIES } from "./stories.js";

const AGENTS = 4;

export class Run {
  calls = [];
  approvals = [];
  instances = [];
  faults = [];
  /** What kept a story or a recovery from its end. */
  mishaps = [];
  firstFault = Infinity;

  #isOver = false;
  #storiesBegun = 0;
  #afterFault = [];
  #underWay = new Set();

  constructor({ cluster, shop, forge, random, log }) {
    Object.assign(this, { cluster, shop, forge, random, log });
  }

  async perform(faultCount) {
    const { nodes } = this.cluster;
    const [ender, provers, agents] = await Promise.all([
      this.#agent(0, "ender", nodes),
      Promise.all(nodes.map((node, at) => this.#agent(at, `prover ${at}`, [node]))),
      Promise.all(Array.from({ length: AGENTS }, (_, at) => this.#agent(at, `agent ${at}`, nodes))),
    ]);
    this.holders = this.cluster.accounts.map((account) => new Holder(this.cluster, account));
    for (const [at, holder] of this.holders.entries()) {
      await holder.begin();
      this.meanwhile(() => holder.keepLooking(this.random.fork(`holder ${at}`), () => this.#isOver));
    }
    await raiseAllowances(this);
    const stories = this.random.fork("stories").deal(STORIES);
    agents.forEach((agent) => this.meanwhile(() => this.#keepWorking(agent, stories)));
    try {
      await this.#injectFaults(faultCount, ender, provers);
      // On a slow machine, a few faults are over before each kind of work has had its turn.
      await retry("do each kind of work", () => Object.values(workDone(this)).every(Boolean));
    } catch (error) {
      this.mishaps.push(error.message);
    }
    this.#isOver = true;
    while (this.#underWay.size + this.#afterFault.length > 0) {
      this.#afterFault.splice(0).forEach((task) => this.meanwhile(task));
      await Promise.all(this.#underWay);
    }
    await closeBooks(this);
  }

  meanwhile(task) {
    const running = task()
      .catch((error) => this.mishaps.push(error.message))
      .finally(() => this.#underWay.delete(running));
    this.#underWay.add(running);
  }

  /** After the last fault, it runs at the end. */
  afterNextFault(task) {
    this.#afterFault.push(task);
  }

  async #agent(at, name, nodes) {
    const { accounts } = this.cluster;
    const sender = new Sender(this.calls, nodes, this.random.fork(name));
    const agent = new Agent(this, sender, accounts[at % accounts.length]);
    await agent.person.logIn();
    return agent;
  }

  async #keepWorking(agent, stories) {
    while (!this.#isOver) {
      const random = this.random.fork(`story ${this.#storiesBegun++}`);
      const story = stories.next().value;
      await story(agent, random).catch((error) => this.mishaps.push(error.message));
      await pause(random.between(0, 400));
    }
  }

  async #injectFaults(count, ender, provers) {
    const { nodes, postgres } = this.cluster;
    const faults = this.random.fork("faults").deal(faultsFor(this.cluster));
    const endings = this.random.fork("endings");
    let nextEnding = await endAtFault(ender, endings);
    for (let number = 1; number <= count; number++) {
      const random = this.random.fork(`fault ${number}`);
      const [[name, inject], node] = [faults.next().value, random.pick(nodes)];
      await pause(random.between(200, 1000));
      const due = this.#afterFault.splice(0);
      const began = performance.now();
      this.firstFault = Math.min(this.firstFault, began);
      const injected = inject({ node, nodes, postgres, forge: this.forge, random });
      const [end, delay] = [nextEnding, random.between(500, 1500)];
      this.meanwhile(() => pause(delay).then(() => end(nodes.find((it) => it !== node))));
      await injected;

      const mended = performance.now();
      const recovered = Promise.all(provers.map(serveOneOrder)).then(() => performance.now());
      [nextEnding] = await Promise.all([endAtFault(ender, endings), recovered]);
      const recovery = (await recovered) - mended;
      due.forEach((task) => this.meanwhile(task));
      await raiseAllowances(this);
      this.faults.push({ name, recovery });
      const when = `${seconds(began)} to ${seconds(mended)} s`;
      this.log(
        `fault ${number}, ${when}: ${name} (${node.name}); served ${seconds(recovery)} s later`,
      );
    }
  }
}
