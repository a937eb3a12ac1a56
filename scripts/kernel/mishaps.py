"""What a person does to a notebook. The checks share one kernel, in order, and use the names of the manual's first cell."""

import re
from collections.abc import Callable
from pathlib import Path

import zmq
from session import PATIENCE, Session

MANUAL = Path(__file__).resolve().parents[2] / "docs/notebooks.md"

CHECKS: list[Callable[[Session], None]] = []


def check(function: Callable[[Session], None]) -> None:
    CHECKS.append(function)


# A package that is compiled, not interpreted.
COMPILED = """package mine

import (
	"fmt"
	"log"
	"time"
)

func Fatal() { log.Fatal("compiled") }

var Release = make(chan bool)

func Hold() int {
	fmt.Println("ready")
	select {
	case <-Release:
	case <-time.After(time.Hour):
	}
	return 7
}
"""

ENDLESS_FIT = """history, err := trainer.Fit(context.Background(), batches, train.Epochs(1000000000),
    train.AfterEpoch(func(e train.Epoch) error {
        for i := 0; i < 100; i++ {}
        if e.Number == 2 { fmt.Println("ready") }
        return nil
    }))"""


@check
def the_manuals_cells_run_as_pasted(s: Session) -> None:
    starter, *others = re.findall(r"```text\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    first = s.run(starter)
    assert not first.printed, first.printed
    assert float(re.findall(r"accuracy ([\d.]+)", first.contents("update_display_data")[-1]["data"]["text/plain"])[-1]) > 0.9
    assert "image/png" in first.contents("execute_result")[0]["data"]
    for cell in others:
        s.run(cell)
    assert (s.folder / "loss.svg").exists()
    (s.folder / "mine").mkdir()
    (s.folder / "mine/go.mod").write_text("module example.com/mine\ngo 1.26\n")
    (s.folder / "mine/mine.go").write_text(COMPILED)
    s.run('import ("fmt"; "log"; "os"; "runtime"; "strings"; "sync"; "time"; "./mine")\nkept := 42')


@check
def a_fit_updates_one_output_in_place(s: Session) -> None:
    pause = "train.AfterEpoch(func(train.Epoch) error { time.Sleep(300 * time.Millisecond); return nil })"
    cell = s.run(f"_, err = trainer.Fit(context.Background(), batches, train.Epochs(3), train.Validate(batches), {pause})")
    (shown,), updates = cell.contents("display_data"), cell.contents("update_display_data")
    assert all(update["transient"] == shown["transient"] for update in updates)
    assert any("epoch 3/3" in update["data"]["text/plain"] and "validation</text>" in update["data"]["text/html"] for update in updates)
    assert updates[-1]["data"]["text/plain"].startswith("finished 3/3 epochs\nepoch 3: loss")
    assert len(s.run("for i := 0; i < 5; i++ { trainer.Fit(context.Background(), batches) }").contents("display_data")) == 1
    lines = s.run("_, err = trainer.Fit(context.Background(), batches, train.Progress(os.Stdout))")
    assert lines.printed.startswith("epoch 1: loss") and not lines.contents("display_data")


@check
def stop_does_nothing_when_nothing_runs(s: Session) -> None:
    for _ in range(3):
        s.manager.interrupt_kernel()
    s.finish(s.start("time.Sleep(200 * time.Millisecond)"))  # which a late signal may stop
    s.shows("n := 0; for i := 0; i < 1000; i++ { n++ }; n + kept", "1042")


@check
def stop_ends_a_fit_and_keeps_its_history_each_time(s: Session) -> None:
    for _ in range(3):
        s.run("history = nil; steps := trainer.Steps()")
        cell = s.stop(ENDLESS_FIT + "\nkept = 0")
        assert "stopped" in cell.contents("update_display_data")[-1]["data"]["text/plain"]
        s.shows("len(history) >= 2 && trainer.Steps() > steps && kept == 42", "true")
        s.shows('strings.HasSuffix(err.Error(), ": stopped") && !strings.Contains(err.Error(), "panic")', "true")
    s.stop("for {" + ENDLESS_FIT + "}")
    s.shows("h, err := trainer.Fit(context.Background(), batches, train.Epochs(2)); len(h)", "2")


@check
def stop_saves_a_fits_checkpoint(s: Session) -> None:
    s.stop(ENDLESS_FIT.replace("batches,", 'batches, train.Checkpoint("run.safetensors", 0),'))
    s.run("fitted := trainer.Steps()")
    s.run("trainer := train.New(model, loss.CrossEntropy(), solver.NewAdam(0.01), train.Metrics(train.Accuracy()))")
    s.run('trainer.Fit(context.Background(), batches, train.Checkpoint("run.safetensors", 0))')
    s.shows("trainer.Steps() == fitted", "true")


@check
def stop_ends_a_fit_in_the_background(s: Session) -> None:
    s.run(f"""begun, ended := make(chan bool), make(chan error, 1)
        go func() {{ {ENDLESS_FIT.replace('fmt.Println("ready")', "close(begun)")}; ended <- err }}()
        <-begun""")
    s.stop('fmt.Println("ready"); <-make(chan int)')
    s.shows('strings.HasSuffix((<-ended).Error(), "stopped")', "true")


@check
def stop_ends_loops_and_waits(s: Session) -> None:
    s.run("func fib(n int) int { if n < 2 { return n }; return fib(n-1) + fib(n-2) }\nfunc spin() { for {} }")
    for code in [
        "for {}",
        "spin()",
        "fib(1000)",
        "for { (func() { defer func() { recover() }(); spin() })() }",
        "(func() { again: kept += 0; goto again })()",
        'for { fmt.Println("more") }',
        "for { trainer.Evaluate(context.Background(), batches) }",
        "time.Sleep(time.Hour)",
        "<-make(chan int)",
        "var group sync.WaitGroup; group.Add(1); group.Wait()",
    ]:
        s.stop(f'fmt.Println("ready")\n{code}\nkept = 0')
        s.shows("kept", "42")
    s.stop('cleaned := 0; (func() { defer func() { for i := 0; i < 3; i++ { cleaned++ } }(); fmt.Println("ready"); spin() })()')
    s.shows("cleaned", "3")


@check
def stop_leaves_whole_steps_of_a_training_loop(s: Session) -> None:
    s.stop("""var losses []float64
        steps := trainer.Steps()
        for {
            cost, _ := trainer.Step(x, y)
            losses = append(losses, cost)
            if len(losses) == 3 { fmt.Println("ready") }
        }""")
    s.shows("len(losses) >= 3 && len(losses) == trainer.Steps()-steps", "true")


@check
def stop_ends_the_goroutines_of_its_cell_only(s: Session) -> None:
    s.run("asks := make(chan int); go func() { for n := range asks { asks <- n + 1 } }()")
    s.stop('var group sync.WaitGroup; group.Add(1); go func() { defer group.Done(); fmt.Println("ready"); spin() }(); group.Wait()')
    s.shows("group.Wait(); asks <- 1; answer := <-asks; answer", "2")


@check
def stop_drops_the_cells_that_are_queued(s: Session) -> None:
    running, queued = s.start('fmt.Println("ready"); for {}'), s.start("kept = 0")
    s.until_printed(running, "ready")
    s.manager.interrupt_kernel()
    assert [s.finish(cell).reply["status"] for cell in (running, queued)] == ["error", "aborted"]
    s.shows("kept", "42")


@check
def a_second_stop_leaves_a_compiled_call_which_then_does_no_harm(s: Session) -> None:
    for code in ["kept := mine.Hold()", "{ mine.Hold(); kept = 0 }"]:
        cell = s.until_printed(s.start(code), "ready")
        s.manager.interrupt_kernel()
        s.until_printed(cell, "Press Stop again")
        s.manager.interrupt_kernel()
        assert "background" in s.finish(cell).error
        s.shows("mine.Release <- true; time.Sleep(100 * time.Millisecond); kept", "42")


@check
def exits_and_panics_are_the_cells_error(s: Session) -> None:
    for code, want in {
        'log.Fatal("no file")': "log.Fatal: no file",
        'log.Fatalf("%d files", 3)': "log.Fatal: 3 files",
        'log.New(os.Stderr, "", 0).Fatalln("own logger")': "log.Fatal: own logger",
        "mine.Fatal()": "log.Fatal: compiled",
        'log.Panic("no luck")': "no luck",
        "os.Exit(3)": "os.Exit(3)",
        "(func() { defer func() { recover() }(); os.Exit(0) })()": "os.Exit(0)",
        "runtime.Goexit()": "Goexit",
        'panic("on purpose")': "cell:1: panic: on purpose",
        "var none []int; none[1]": "out of range",
        "func deep(n int) int { return deep(n+1) + 1 }; deep(0)": "stack overflow",
        'go func() { panic("aside") }(); <-make(chan int)': "panic: aside",
        'go log.Fatal("aside"); for {}': "log.Fatal: aside",
        'var group sync.WaitGroup; group.Go(func() { panic("in a group") }); group.Wait(); <-make(chan int)': "in a group",
        'time.AfterFunc(0, func() { panic("on a timer") }); <-make(chan int)': "on a timer",
        ENDLESS_FIT.replace("fmt.Println", "log.Fatal"): "log.Fatal: ready",
    }.items():
        s.fails(code + "\nkept = 0", want)
        s.shows("kept", "42")
    s.run('late := make(chan bool); go func() { <-late; panic("later") }()')
    cell = s.until_printed(s.start("close(late); <-asks"), "panic: later")
    s.manager.interrupt_kernel()
    s.finish(cell)


@check
def an_error_that_nothing_reads_is_the_cells_error(s: Session) -> None:
    s.run("figure, err := plot.Loss(history)")
    for code in ['err = figure.Save("a.txt")', 'figure.Save("a.txt"); kept = 0', 'err = figure.Save("a.txt"); err = nil; kept = 0']:
        s.fails(code, "must end in .png")
    s.fails("onehot.FromIndices(7, 3)", "7")
    s.fails("var seven = 7; var encoded, err = onehot.FromIndices(seven, 3); kept = 0", "7")
    s.shows('err = figure.Save("a.txt"); err != nil', "true")
    s.shows('_ = figure.Save("a.txt"); kept', "42")


@check
def formulas_adapters_inspection_and_onnx_work_in_a_cell(s: Session) -> None:
    packages = "; ".join(f'"github.com/nn/nn/{name}"' for name in ["generate", "inspect", "lora", "onnx", "op"])
    s.run(f'import ("math/rand/v2"; {packages})')
    s.run("""swish := layers.Func("<i>swish", func(x *nn.Node) (*nn.Node, error) { return op.Of(x).Mul(2).Sigmoid().Mul(x).Node() })
        speller, err := nn.NewModel(nn.Chain(layers.NewEmbedding(4, 8), swish, layers.NewDense(8, 4)), nn.Seed(1))
        letters, err := nn.Tensor([]int{0, 1, 2, 3}, 1, 4)
        following, err := nn.Tensor([]int{1, 2, 3, 0}, 1, 4)
        adapters, err := lora.New(speller, 4)
        tuner := train.New(adapters.Model(), loss.CrossEntropy(), solver.NewAdam(0.05))
        for i := 0; i < 100; i++ { tuner.Step(letters, following) }
        pass, err := tuner.Inspect(letters, following)""")
    for table in ["pass.Layers()", "pass.Profile()"]:
        assert "&lt;i&gt;swish" in s.run(table).contents("execute_result")[0]["data"]["text/html"]
    s.shows('pass, err := inspect.Prediction(speller, letters); seen, err := pass.Output("1"); fmt.Sprint(seen.Shape())', "(1, 4, 8)")
    s.run("adapters.Merge()")
    s.shows("tokens, err := generate.Tokens(context.Background(), speller.NewStream(), [][]int{{0}}, 5); tokens", "[[1 2 3 0 1]]")
    s.run("""onnx.Save("speller.onnx", speller, letters)
        network, err := onnx.Load("speller.onnx")
        imported, err := nn.NewNetworkModel(network)""")
    s.shows("logits, err := imported.Predict(letters); best, err := onehot.Cold(logits); nn.Ints(best)", "[1 2 3 0]")


@check
def a_loss_and_a_program_may_be_written_in_a_cell(s: Session) -> None:
    s.run("""custom := train.NewCustom(speller, func(s *nn.Scope, batch []*nn.Node) (train.Observation, error) {
            outputs, err := s.Forward(batch[0])
            cost, err := op.Of(outputs[0]).Square().Mean().Node()
            return train.Observation{Loss: cost, Log: map[string]*nn.Node{"size": cost}}, err
        }, solver.NewSGD(0))
        features := speller.Program(nn.Evaluation, func(s *nn.Scope, in []*nn.Node) ([]*nn.Node, error) {
            _, err := s.Forward(in...)
            return []*nn.Node{nn.Must(inspect.Node(s, "0"))}, err
        })""")
    s.shows("cost, err := custom.Step(letters); cost > 0", "true")
    s.shows("var found, err = features.Run(nil, letters); fmt.Sprint(found[0].Shape())", "(1, 4, 8)")
    s.shows("type List struct { Value int; Rest *List }; (&List{1, &List{2, nil}}).Rest.Value", "2")


@check
def an_option_suits_several_losses_in_a_cell(s: Session) -> None:
    s.run("""costs := []loss.Loss{loss.BCEWithLogits(loss.Sum), loss.BinaryDice(1, loss.None, loss.ClassAxis(1)), loss.CTC(loss.Sum),
        loss.BinaryFocal(2, loss.PositiveWeight(2), loss.ClassAxis(1)), loss.Focal(2, loss.Mean, loss.ClassAxis(1))}""")


@check
def stop_ends_generation_and_keeps_its_tokens(s: Session) -> None:
    announce = 'generate.Each(func(_, token int) error { if token == 3 { fmt.Println("ready") }; return nil })'
    s.stop(f"tokens, err = generate.Tokens(context.Background(), speller.NewStream(), [][]int{{{{1}}}}, 1000000000, {announce})")
    s.shows('fmt.Sprint(tokens[0][:2], err)', "[2 3] generate: stopped")


@check
def a_transform_runs_and_fails_on_any_core(s: Session) -> None:
    s.run("""spirals, err := data.Arrays(x, y)
        func fitWith(change func([]data.Value, *rand.Rand) ([]data.Value, error), workers int) (train.History, error) {
            changed, _ := data.Map(spirals, change)
            loader, _ := data.FromDataset(changed, data.Workers(workers))
            return trainer.Fit(context.Background(), loader)
        }""")
    begin, end = "fitWith(func(sample []data.Value, r *rand.Rand) ([]data.Value, error) {", "; return sample, nil }, "
    for workers in (1, 3):
        s.fails(f'{begin} log.Fatal("no such image") {end}{workers})', "log.Fatal: no such image")
        cell = s.until_printed(s.start(f'{begin} fmt.Println("ready"); spin() {end}{workers})'), "ready")
        s.manager.interrupt_kernel()
        s.until_printed(cell, "Press Stop again")
        s.manager.interrupt_kernel()
        s.finish(cell)
        s.shows(f"h, err := {begin} r.Float64() {end}{workers}); len(h)", "1")
    s.shows(
        """stacks := make([]byte, 1<<22)
        working := string(stacks[:runtime.Stack(stacks, true)])
        !strings.Contains(working, "nn/data.") && (runtime.GOMAXPROCS(0) == 1 || strings.Contains(working, "(*team).serve"))""",
        "true",
    )


@check
def wrong_names_get_the_nearest(s: Session) -> None:
    for code, want in {
        "model.Sumary(x)": "cell:1:7: model.Sumary does not exist",
        "model.Sumary(x).String()": "did you mean Summary?",
        "layers.Relu()": "layers.Relu does not exist; did you mean ReLU?",
        "layers.Linear(1, 2)": "layers.Linear does not exist",
        "solver.Adm(0.1)": "did you mean NewAdam?",
        "var layer layers.Dens": "did you mean Dense or NewDense?",
        "modle.Summary(x)": "modle does not exist; did you mean model?",
        "history[0].Train.Los": "did you mean Loss?",
        "[]flaot32(nil)": "did you mean float32?",
        "layers.NewDense(1).Params()": "not enough arguments",
    }.items():
        s.fails(code, want)
    assert "did you mean" not in s.fails("zzzzzz + 1", "zzzzzz does not exist").error


@check
def a_failed_cell_leaves_earlier_names_as_they_were(s: Session) -> None:
    declare = "type Pair struct{ A, b int }\nfunc (p *Pair) Sum() int { return p.A + p.b }\n"
    s.run(declare + 'pair, word := &Pair{1, 2}, "word"\nfunc twice() int { return 2 * kept }')
    for code, want in {
        'kept := "text"; word := 1.5; model := 3; fresh := 1; missing()': "missing",
        "kept = 0; func twice() string { return missing }": "missing",
        "func (p *Pair) Sum() int { return missing }": "missing",
        "type Pair struct{ C string }; func (p *Pair) Sum() string { return p.C }; missing()": "missing",
        'panic("first"); kept := "text"; fresh := 1; func (p *Pair) Sum() int { return 0 }': "first",
        'func broken() int { panic("second") }; var word = []int{1}; var kept = 7; var fresh = broken()': "second",
        "kept := (": "expected",
    }.items():
        s.fails(code, want)
        s.shows("fmt.Sprint(kept, twice(), pair.Sum(), (&Pair{A: 5}).Sum(), len(model.Params())) + word", "42 84 3 5 4word")
        s.fails("fresh", "does not exist")
    s.fails('reached := 1; panic("third")', "third")
    s.shows(declare.replace("+", "-") + "(&Pair{5, reached}).Sum()", "4")


@check
def tab_completes_after_any_letters(s: Session) -> None:
    s.run("größe := 1")
    for before, after, want in [
        ("model.Summ", "", "model.Summary"),
        ("// é → 😀\nlayers.ReL", "()", "// é → 😀\nlayers.ReLU()"),
        ('fmt.Println("→", grö', ")", 'fmt.Println("→", größe)'),
    ]:
        reply = s.complete(before + after, len(before))
        assert reply["status"] == "ok" and reply["metadata"] == {}, reply
        assert (before + after)[: reply["cursor_start"]] + reply["matches"][0] + (before + after)[reply["cursor_end"] :] == want, reply
    assert s.complete("pair.", 5)["matches"] == ["A", "Sum", "b"]
    assert all(name[0].isupper() for name in s.complete("trainer.", 8)["matches"])
    for code, cursor in [("nothing.here", 12), ("", 0), ("1.", 2), ("..", 2), ("zzz", 99)]:
        assert s.complete(code, cursor)["matches"] == []


@check
def output_arrives_whole_and_in_its_cell(s: Session) -> None:
    assert s.run('fmt.Print(strings.Repeat("é→", 100000))').printed == "é→" * 100000
    s.run('logger := log.New(os.Stderr, "", 0)')
    assert re.fullmatch(r"one\n[\d/: ]+two\n", s.run('logger.Print("one"); log.Print("two")').printed)
    s.run("os.Stdout.Close()")
    assert s.run('$echo shell\nfmt.Print("open")').printed == "shell\nopen"
    assert s.run('Display(display.HTML("<b>x</b>"))').contents("display_data")[0]["data"]["text/html"] == "<b>x</b>"


@check
def pages_come_and_go(s: Session) -> None:
    ports = s.manager.get_connection_info()
    busy = s.until_printed(s.start('fmt.Println("ready"); for { fmt.Println("more"); time.Sleep(time.Millisecond) }'), "ready")
    with zmq.Context() as context:
        for visit in range(40):
            if visit == 20:
                s.manager.interrupt_kernel()
                s.finish(busy)
            for channel, kind in [("shell", zmq.DEALER), ("control", zmq.DEALER), ("hb", zmq.REQ), ("iopub", zmq.SUB)]:
                with context.socket(kind) as socket:
                    socket.identity, socket.linger, socket.rcvtimeo = b"page", 1000, 1000 * PATIENCE  # a reload keeps its name
                    socket.connect(f"tcp://{ports['ip']}:{ports[channel + '_port']}")
                    if kind == zmq.SUB:
                        socket.subscribe(b"")
                    elif kind == zmq.REQ:
                        socket.send(b"ping")
                        assert socket.recv() == b"ping"
                    else:
                        for _ in range(5):  # and leaves before the replies
                            s.client.session.send(socket, "kernel_info_request", {})
    s.shows("kept", "42")


@check
def requests_that_make_no_sense_are_dropped(s: Session) -> None:
    socket = s.client.shell_channel.socket
    socket.send_multipart([b"no message"])
    another_kernels = type(s.client.session)(key=b"another kernel's")
    another_kernels.send(socket, "execute_request", {"code": "kept = 0"})
    s.client.session.send(socket, "execute_request", {"code": 5})
    s.shows("kept", "42")


@check
def a_busy_kernel_shuts_down(s: Session) -> None:
    s.until_printed(s.start('fmt.Println("ready"); for {}'), "ready")
    s.client.shutdown(reply=True, timeout=PATIENCE)
    assert s.manager.provisioner.process.wait(PATIENCE) == 0
