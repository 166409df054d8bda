fn spawn(_: impl Future + Send) {}

fn _run(stream: onstream::Stream) {
    spawn(async move {
        let _guard = stream.enter();
        std::future::ready(()).await;
    });
}

fn main() {}
