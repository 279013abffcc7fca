//! Three devices in one client: asynchronous steps on donated buffers, a copy between devices
//! before its source is ready, and a failure that travels along events.

use fuselift::{Buffer, Client, DeviceOptions, FeatureSet, Result, Threads, View, parse};

const STEPS: usize = 100;

fn main() -> Result<()> {
    let client = Client::builder()
        .device(DeviceOptions::new().threads(Threads::Own(2)))
        .device(DeviceOptions::new().threads(Threads::Own(1)))
        .device(DeviceOptions::new().threads(Threads::Inline).features(FeatureSet::BASELINE))
        .build()?;
    let (devices, module) = (client.devices(), parse(FUNCTIONS)?);
    let step = client.compile_with(&module.functions()[0]).donate(0).finish()?;

    // Each device steps a shard of its own, in the same memory throughout. Nothing here waits.
    let mut shards = Vec::new();
    for device in devices {
        shards.push(Buffer::copy_from_host(device, &View::new(&[device.id() as i32; 1000], &[1000])?)?);
    }
    for _ in 0..STEPS {
        let execution = shards.iter().fold(step.execution(), |execution, shard| execution.on(shard.device(), &[shard]));
        shards = execution.execute()?.into_iter().flat_map(|started| started.outputs).collect();
    }
    for (device, shard) in devices.iter().zip(&shards) {
        let gathered = shard.copy_to_device(&devices[0])?.into_tensor()?;
        assert_eq!(gathered.as_slice::<i32>()?, [(device.id() + 3 * STEPS) as i32; 1000]);
        println!("device {}: {} on {} threads", device.id(), device.features(), device.threads());
    }
    // Devices with equal feature sets share their code.
    let kernels = client.kernel_cache().statistics().compiles;
    assert_eq!(kernels, if FeatureSet::host() == FeatureSet::BASELINE { 1 } else { 2 });
    println!("{kernels} kernels compiled for {} devices", devices.len());

    // The shard's values are indices, and too large for this table.
    let table = Buffer::copy_from_host(&devices[0], &View::new(&[7, 8, 9], &[3])?)?;
    let looked_up = client.compile(&module.functions()[1])?.execute(&[&table, &shards[0]])?;
    let error = step.execute(&[&looked_up.outputs[0]])?.event.wait().expect_err("its input has failed");
    assert!(error.message().contains("out of range"));
    println!("a later step reports: {error}");
    Ok(())
}

const FUNCTIONS: &str = "
func step(x: i32[n]) -> (y) { y = x + 3 }
func look_up(table: i32[m], at: i32[n]) -> (y) { y = gather(table, at, axis=0) }
";
